"""Workers on a Ray cluster. All that passes between machines goes through Ray's own calls."""
