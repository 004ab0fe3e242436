"""Cells of text, read as numbers, dates, codes and categories."""
