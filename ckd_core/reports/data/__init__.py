"""A dataset's quality."""
