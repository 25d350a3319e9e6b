"""The reward worker: the process that reads back, judges, signs and appends."""
