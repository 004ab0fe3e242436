"""A dataset's patients and their risks, worked out once and shared by every user."""
