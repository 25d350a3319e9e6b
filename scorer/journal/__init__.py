"""A run on disk: its formats, and reading them."""
