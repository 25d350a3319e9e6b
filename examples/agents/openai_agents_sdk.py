"""The OpenAI Agents SDK, which acts through the rollout's MCP server and calls Responses."""

import asyncio
import os
from pathlib import Path

from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp


async def main() -> None:
    url = os.environ["READPROOF_MCP_URL"]
    async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as app:
        agent = Agent(name="Clerk", instructions=Path("AGENTS.md").read_text(), mcp_servers=[app])
        result = await Runner.run(agent, os.environ["READPROOF_INSTRUCTION"], max_turns=30)
        print(result.final_output)


asyncio.run(main())
