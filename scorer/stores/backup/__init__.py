"""Saving the whole contents of a store, and putting them back while its app runs."""
