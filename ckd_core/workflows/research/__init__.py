"""What a researcher does: disease maps, clusters and whole studies."""
