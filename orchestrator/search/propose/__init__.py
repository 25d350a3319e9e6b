"""Proposing edits to a harness."""
