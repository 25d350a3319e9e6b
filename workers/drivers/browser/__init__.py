"""The driver for web pages in Chromium."""
