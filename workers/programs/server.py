"""The MCP server of one rollout. Importing this module takes about a second, so it waits for a program's first call."""

import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route

from readproof.common.serving import served
from readproof.workers.programs.tools import OBSERVE, Result, Tool

_INSTRUCTIONS = (
    "These tools operate the app that your task is about. Call observe first. An action names a control by its number "
    "on the latest screen, and returns the next screen. End the task with done."
)


async def serve(
    tools: list[Tool], use: Callable[[str, dict[str, Any]], Awaitable[Result]], listener: socket.socket, path: str
) -> None:
    """Serve streamable HTTP at `path`, until cancelled."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    # They reach only an instance that is thrown away. Codex would otherwise ask a person each time.
                    annotations=types.ToolAnnotations(
                        read_only_hint=tool is OBSERVE, destructive_hint=False, open_world_hint=False
                    ),
                )
                for tool in tools
            ]
        )

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        # A client that gives up must not leave an action half done. The call has its own deadline.
        with anyio.CancelScope(shield=True):
            result = await use(call.name, call.arguments or {})
        content: list[types.ContentBlock] = [types.TextContent(text=result.text)]
        if result.png:
            content.append(types.ImageContent(data=b64encode(result.png).decode(), mime_type="image/png"))
        return types.CallToolResult(content=content, is_error=result.failed)

    server = Server(
        "readproof",
        version=version("readproof"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The episode is the only state, so a program may connect as often as it likes.
    sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with sessions.run(), served(Starlette(routes=[Route(path, StreamableHTTPASGIApp(sessions))]), listener):
        await anyio.sleep_forever()
