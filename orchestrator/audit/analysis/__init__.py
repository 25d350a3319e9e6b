"""What the stored reads of several runs show about their tables and columns."""
