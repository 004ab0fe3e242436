"""One patient, or a list of them, in words and files."""
