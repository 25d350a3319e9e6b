"""The Docker sandbox: a container for each instance, with no network."""
