"""Anthropic's computer use, which clicks and types at places in a screenshot and calls Messages."""

import base64
import os
from pathlib import Path

from anthropic import Anthropic
from anthropic.tools.computer import BetaAbstractComputerToolset20260801, BetaScreenshotResult
from playwright.sync_api import sync_playwright


class Computer(BetaAbstractComputerToolset20260801):
    def screenshot(self, context, input):
        return BetaScreenshotResult(data=base64.b64encode(page.screenshot()).decode())

    def left_click(self, context, input):
        page.mouse.click(*input.coordinate)

    def type(self, context, input):
        page.keyboard.type(input.text)


with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).contexts[0].pages[0]
    system = Path("AGENTS.md").read_text() + "\nEnd with the line `readproof: saved` or `readproof: stopped`."
    task = [{"role": "user", "content": os.environ["READPROOF_INSTRUCTION"]}]
    settings = {"model": os.environ["READPROOF_MODEL"], "max_tokens": 4096, "system": system, "messages": task}
    runner = Anthropic().beta.messages.tool_runner(**settings, tools=[Computer(confirm=lambda call: True)])
    print(*(block.text for block in runner.until_done().content if block.type == "text"), sep="\n")
