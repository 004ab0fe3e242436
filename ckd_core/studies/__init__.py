"""Study definitions: who, from when, which outcome, by what horizon."""
