"""Chromium, and the driver through which an agent sees and acts on a page."""
