"""The results pages: served by `view`, and as one file by `publish`."""
