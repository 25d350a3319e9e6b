"""Keeping an agent's own code away from what it is graded by."""
