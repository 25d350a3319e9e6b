"""Results as lines of text. Nothing here prints."""
