"""Each patient's state, and the actions that the rules draw from it. Risks come in as plain numbers."""
