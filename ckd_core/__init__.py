"""Kidney-risk modelling: from files to cohorts, risks, tiers and explanations."""
