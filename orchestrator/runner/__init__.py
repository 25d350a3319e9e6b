"""One run: its plan, its schedule and its rollouts."""
