"""The one way out to a model: it holds the keys, the privacy gate and the ledger."""
