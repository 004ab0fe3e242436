"""Families of features made from dated records. A new one is a module here and a line in `registry`."""
