"""Writing a task from a recording of someone who does it once."""
