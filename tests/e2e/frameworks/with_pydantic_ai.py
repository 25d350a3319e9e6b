"""pydantic-ai on its defaults. The argument is its own name for the provider."""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

agent = Agent(f"{sys.argv[1]}:{os.environ['READPROOF_MODEL']}", toolsets=[MCPToolset(os.environ["READPROOF_MCP_URL"])])
print(agent.run_sync(os.environ["READPROOF_INSTRUCTION"]).output)
