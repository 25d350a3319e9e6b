"""The processes behind a run: starting, feeding, replacing and clearing up after them."""
