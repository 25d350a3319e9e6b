"""From two reads of a store to an outcome. Pure functions only."""
