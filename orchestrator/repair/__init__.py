"""Mending a recorded workflow that halts, by trying short bridges on fresh copies of the app."""
