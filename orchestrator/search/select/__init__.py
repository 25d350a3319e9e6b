"""Choosing among candidate harnesses."""
