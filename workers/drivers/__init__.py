"""Drivers, through which an agent observes and acts on a screen."""
