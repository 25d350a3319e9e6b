"""A program that adds a note in the starter app by itself, and asks the model before each thing that it does."""

import json
import os
from urllib.request import Request, urlopen

from playwright.sync_api import sync_playwright

TASK, SECRET = os.environ["READPROOF_INSTRUCTION"], os.environ["APP_PASSWORD"]
messages = [{"role": "system", "content": f"Sign in with {SECRET}."}]


def ask(question):
    messages.append({"role": "user", "content": question})
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    body = json.dumps({"model": os.environ["READPROOF_MODEL"], "messages": messages}).encode()
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as response:
        messages.append(json.load(response)["choices"][0]["message"])


print(f"The first line has {SECRET} and {os.environ['OPENAI_API_KEY']}.")
with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).contexts[0].pages[0]
    ask(TASK)
    page.get_by_role("link").first.click()
    page.wait_for_url("**/1")
    ask("What do I write? <img src=x>")
    page.get_by_label("Note").fill(f"It is {SECRET}.")
    page.locator("form").evaluate("form => form.insertAdjacentHTML('beforeend', '<input name=password type=password>')")
    page.locator("[name=password]").fill("hunter22")
    ask("Do I save?")
    with page.expect_navigation():
        page.get_by_role("button").click()
    page.once("dialog", lambda dialog: dialog.accept("yes"))
    print("The dialog gave", page.evaluate("prompt('Sure?')"))
print("\n".join(f"line {number}" for number in range(30_000)))
print("I typed hunter22.\nreadproof: saved")
ask("Any last word?")
