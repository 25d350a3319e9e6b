"""Single values: how they compare, what can be expected of them, and which are credentials."""
