"""Keeping sensitive values out of what a provider is sent."""
