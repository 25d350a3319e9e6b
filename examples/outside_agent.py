"""An agent in a program of its own, with the official OpenAI client and Playwright. It imports nothing of readproof.

docs/agents.md has the command that runs it.
"""

import json
import os
from pathlib import Path
from typing import Any

from openai import OpenAI
from playwright.sync_api import Error, Page, sync_playwright

MAX_STEPS = 30
TEXT = {"type": "string"}
CONTROL = {"role": TEXT, "name": TEXT, "nth": {"type": "integer", "description": "0 for the first of that name"}}


def tool(tool_name: str, description: str, **properties: object) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": tool_name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("click", "Click a control.", **CONTROL),
    tool("fill", "Replace the text in a field.", **CONTROL, text=TEXT),
    tool("select", "Choose a dropdown's option.", **CONTROL, text=TEXT),
    tool("done", "End the task.", report={"enum": ["saved", "stopped"]}),
]


def act(page: Page, verb: str, arguments: dict[str, Any]) -> None:
    control = page.get_by_role(arguments["role"], name=arguments["name"]).nth(arguments["nth"])
    if verb == "click":
        control.click()
    elif verb == "select":
        control.select_option(label=arguments["text"])
    else:
        # The model knows a credential only as <secret:NAME>. Its value is in the variable NAME.
        text = arguments["text"]
        control.fill(os.environ.get(text[8:-1], text) if text.startswith("<secret:") else text)
    page.wait_for_timeout(300)


def main() -> None:
    # It finds the gateway in OPENAI_BASE_URL and OPENAI_API_KEY. At the cap, a call raises.
    client = OpenAI()
    harness = "\n".join(path.read_text() for path in sorted(Path(os.environ["READPROOF_HARNESS"]).rglob("*.md")))
    with sync_playwright() as playwright:
        page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).contexts[0].pages[0]
        page.set_default_timeout(10_000)
        page.goto(os.environ["READPROOF_APP_URL"])
        task = f"{os.environ['READPROOF_INSTRUCTION']}\n\n{page.locator('body').aria_snapshot()}"
        messages: list[Any] = [{"role": "system", "content": harness}, {"role": "user", "content": task}]
        for _ in range(MAX_STEPS):
            reply = client.chat.completions.create(
                model="any", messages=messages, tools=TOOLS, tool_choice="required", parallel_tool_calls=False
            )
            messages.append(message := reply.choices[0].message)
            for call in message.tool_calls or ():
                print(call.function.name, call.function.arguments)
                try:
                    arguments = json.loads(call.function.arguments)
                    if call.function.name == "done":
                        print(f"readproof: {arguments['report']}")
                        return
                    act(page, call.function.name, arguments)
                    result = page.locator("body").aria_snapshot()
                except (Error, KeyError, ValueError) as error:
                    result = f"That failed: {error}"
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    main()
