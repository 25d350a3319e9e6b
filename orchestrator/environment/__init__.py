"""The step interface: episodes that a Python program drives, action by action."""
