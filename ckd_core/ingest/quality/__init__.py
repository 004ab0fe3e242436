"""The quality of a stored dataset."""
