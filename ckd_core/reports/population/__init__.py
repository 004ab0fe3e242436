"""Tiers, cutoffs, forecasts and budgets."""
