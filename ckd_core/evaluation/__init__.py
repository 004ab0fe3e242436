"""How well risks match what happened, and which model has earned its place."""
