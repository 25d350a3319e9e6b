"""Starting other programs, and making sure that they end."""
