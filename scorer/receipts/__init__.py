"""Signing verdicts, and verifying them later."""
