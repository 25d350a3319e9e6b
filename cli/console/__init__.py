"""The terminal: messages, progress, signals and exit codes."""
