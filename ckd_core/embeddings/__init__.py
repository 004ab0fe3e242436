"""Disease vectors learnt from which diagnoses are recorded together, their clusters and their map."""
