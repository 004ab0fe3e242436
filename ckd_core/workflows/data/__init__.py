"""Bring data in, look them over, and delete them."""
