"""The readers of tables in no published layout."""
