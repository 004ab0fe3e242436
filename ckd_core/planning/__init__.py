"""Forecasts of cases and prevalence, and what a policy would cost."""
