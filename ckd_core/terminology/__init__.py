"""Diagnosis codes: which vocabulary each belongs to, and what it means."""
