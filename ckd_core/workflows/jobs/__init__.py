"""Long work, done in a process of its own."""
