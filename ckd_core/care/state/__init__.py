"""What is known of each patient, from everything on record and with no model or study."""
