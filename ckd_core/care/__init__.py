"""What guidelines advise for each patient, and the flags behind the worklist's views."""
