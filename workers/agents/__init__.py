"""What an agent is, and the agents that work on any app."""
