"""The formats that a run stores on disk, and their readers."""
