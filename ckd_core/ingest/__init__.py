"""Users' files in, a dataset's folder out."""
