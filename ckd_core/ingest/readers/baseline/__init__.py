"""A baseline table: one row for each patient."""
