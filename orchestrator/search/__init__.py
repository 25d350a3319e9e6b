"""Searching for a better harness. `searcher.py` has a whole search, and `explore.py` has one round of it."""
