"""Cutoffs, and what the tiers that they make hold."""
