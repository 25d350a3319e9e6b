"""LiteLLM on its defaults. The argument is its own name for the provider."""

import asyncio
import os
import sys

import litellm
from litellm.experimental_mcp_client import call_openai_tool, load_mcp_tools
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main():
    async with streamable_http_client(os.environ["READPROOF_MCP_URL"]) as streams, ClientSession(*streams) as app:
        await app.initialize()
        model, tools = f"{sys.argv[1]}/{os.environ['READPROOF_MODEL']}", await load_mcp_tools(app, format="openai")
        messages = [{"role": "user", "content": os.environ["READPROOF_INSTRUCTION"]}]
        while (message := (await litellm.acompletion(model, messages, tools=tools)).choices[0].message).tool_calls:
            messages.append(message)
            for call in message.tool_calls:
                result = await call_openai_tool(app, call)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


asyncio.run(main())
