"""The five papers' experiments and their tables. Only the workflow that runs a study imports it."""
