"""One rollout: sandbox, browser, agent."""
