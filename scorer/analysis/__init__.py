"""Arithmetic over journals: summaries, comparisons, policies and the gate."""
