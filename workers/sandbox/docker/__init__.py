"""The Docker sandbox: a container for each copy, with no network."""
