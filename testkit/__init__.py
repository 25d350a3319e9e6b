"""Helpers and mock servers that the tests and the benchmarks share. They are not installed."""
