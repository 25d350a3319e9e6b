"""The only way to a model: it holds the provider keys, scrubs requests and enforces the cost cap."""
