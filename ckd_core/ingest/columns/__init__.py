"""What each column holds, from its header and a look at its values."""
