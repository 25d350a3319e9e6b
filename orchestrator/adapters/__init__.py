"""Other optimisers, over the same rollouts as our own search."""
