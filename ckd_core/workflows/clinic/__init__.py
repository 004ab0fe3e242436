"""What a clinician does: the worklist, one patient, reviews and alerts."""
