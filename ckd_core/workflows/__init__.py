"""One function for each thing that a user does: check the actor, load, call down, store."""
