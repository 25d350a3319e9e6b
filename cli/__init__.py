"""The `readproof` program. Imports point one way: commands, then viewer and options, then console, then text."""
