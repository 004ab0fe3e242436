"""A long table: one row for each visit or lab result."""
