"""Parts of the pages about tiers, cutoffs and the model in service."""
