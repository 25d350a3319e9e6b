"""The app that is a staging server, which readproof did not start."""
