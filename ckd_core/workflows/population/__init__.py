"""What an administrator does: tiers, cutoffs, capacity and plans."""
