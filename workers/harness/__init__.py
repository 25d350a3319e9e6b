"""The parts of a harness that an episode enforces: guards and procedures. They see only what the agent sees."""
