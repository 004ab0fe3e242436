"""The ways of learning a score. A new one is a module here and a line in `registry`."""
