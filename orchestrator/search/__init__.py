"""Searching for a better harness: Propose, Probe, Compose, then race and confirm."""
