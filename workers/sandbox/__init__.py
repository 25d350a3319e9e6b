"""Fresh copies of an app."""
