"""Who is studied, from when, and what became of them."""
