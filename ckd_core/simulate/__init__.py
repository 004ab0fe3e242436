"""A synthetic health-plan population, with its truth kept aside."""
