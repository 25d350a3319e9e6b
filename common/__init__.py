"""Plumbing that every other package uses. It knows nothing about rollouts."""
