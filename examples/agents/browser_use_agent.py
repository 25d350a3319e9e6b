"""browser-use, which drives the rollout's browser by itself and calls Chat Completions."""

import os
from pathlib import Path

from browser_use import Agent, Browser, ChatOpenAI

agent = Agent(
    task=os.environ["READPROOF_INSTRUCTION"],
    llm=ChatOpenAI(model=os.environ["READPROOF_MODEL"]),
    browser=Browser(cdp_url=os.environ["READPROOF_CDP_URL"]),
    extend_system_message=Path("AGENTS.md").read_text() + "\nReport success only if you saved the record.",
    use_vision=False,  # A screenshot cannot be scrubbed.
)
history = agent.run_sync(max_steps=30)
if history.is_done():
    print("readproof:", "saved" if history.is_successful() else "stopped")
