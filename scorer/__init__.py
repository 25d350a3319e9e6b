"""The reward worker, and the formats and arithmetic of the journal."""
