"""Censoring weights, metrics and survival curves on plain arrays."""
