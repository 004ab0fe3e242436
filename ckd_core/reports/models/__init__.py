"""How a model was made, and how well it does."""
