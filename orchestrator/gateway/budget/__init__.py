"""The cost cap: prices, reservations and charges."""
