"""Testing an experiment's grading rules before money is spent on it."""
