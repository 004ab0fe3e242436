"""The disease clusters' findings."""
