"""Codes and names of diagnoses, procedures, drugs and labs: what each means, and which belong together."""
