"""The database servers that readproof runs: one for each instance, on a copy of a template's files."""
