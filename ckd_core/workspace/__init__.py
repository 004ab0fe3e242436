"""All storage: immutable artefacts in folders, and what people decide in a database."""
