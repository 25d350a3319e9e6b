"""Fresh instances of an app."""
