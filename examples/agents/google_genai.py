"""google-genai, which acts through the rollout's MCP server and calls generateContent."""

import asyncio
import os
from pathlib import Path

from google import genai
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main() -> None:
    async with streamable_http_client(os.environ["READPROOF_MCP_URL"]) as streams, ClientSession(*streams) as app:
        await app.initialize()
        config = genai.types.GenerateContentConfig(
            system_instruction=Path("AGENTS.md").read_text(),
            tools=[app],
            automatic_function_calling={"maximum_remote_calls": 30},
        )
        async with genai.Client().aio as client:
            chat = client.chats.create(model=os.environ["READPROOF_MODEL"], config=config)
            print((await chat.send_message(os.environ["READPROOF_INSTRUCTION"])).text)


asyncio.run(main())
