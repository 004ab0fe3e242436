"""Train a model, judge it, and put it in service."""
