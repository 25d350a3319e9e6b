"""Executors, which decide where workers run: on this machine or on a Ray cluster."""
