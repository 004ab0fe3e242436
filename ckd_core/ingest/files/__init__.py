"""Files, folders and archives, opened and loaded as tables of text."""
