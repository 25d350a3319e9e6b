"""The driver for a desktop program on an X display."""
