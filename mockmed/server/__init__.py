"""The clinic app itself. It imports nothing else of readproof."""
