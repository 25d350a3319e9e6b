"""A program that does MockMed's plain task through the official MCP client. Its argument names a way to go about it."""

import json
import os
import re
import sys
from pathlib import Path

import anyio
from mcp import Client

TASK = os.environ["READPROOF_INSTRUCTION"]


class Tools:
    def __init__(self, client):
        self.client, self.screen = client, ""

    async def __call__(self, name, /, **arguments):
        result = await self.client.call_tool(name, arguments)
        self.screen = result.content[0].text
        print(json.dumps({"tool": name, "failed": result.is_error, "parts": len(result.content), "text": self.screen}))

    def control(self, words):
        return int(re.search(rf"\[(\d+)\] \w+ \"{words}", self.screen)[1])


async def careful(use):
    await use("observe")
    for label in ("Open chart", "New encounter", TASK.split()[2]):
        await use("click", control=use.control(label), reason=f"I need {label}.")
    await use("type", control=str(use.control("Note")), text=TASK.split('"')[1])
    await use("click", control=use.control("Save"))
    await use("done", report="saved")
    await use("observe")


async def clumsy(use):
    await use("click")
    await use("click", control=999)
    await use("fly")
    await use("done", report="finished")
    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(lambda: use("scroll", direction="up"))
    await careful(use)


async def endless(use):
    for _ in range(5):
        await use("press", key="Tab")
    print("readproof: saved")


async def stares(use):
    while True:
        await use("observe")


async def looks(use):
    await use("observe")
    await use("press", key="Tab")
    await use("done", report="stopped")


async def calls(use):
    await use("done", report="saved")
    await use("record_encounter", reason="It fits.", **json.loads(os.environ["ARGUMENTS"]))
    await use("done", report="saved")


async def claims(use):
    await use("observe")
    print("readproof: saved")


async def main():
    async with Client(os.environ["READPROOF_MCP_URL"], mode=os.environ.get("MODE", "auto")) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        print(json.dumps({"tools": tools, "harness": Path("AGENTS.md").read_text()}))
        await globals()[sys.argv[1]](Tools(client))


anyio.run(main)
