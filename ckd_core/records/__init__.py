"""The tables that every dataset is stored as."""
