"""The floor: five actions on a trivial page, in a new context of a warm browser, with no app and no scoring.

It prints its rate, which leaves out the browser's start.

python floor.py CHROMIUM IN_FLIGHT ROLLOUTS
"""

import sys
import time
from collections.abc import Awaitable, Callable

import anyio
from playwright.async_api import Browser, async_playwright

PAGE = """<body style="margin:0" onclick="window.n = (window.n ?? 0) + 1" oninput="window.n++">
<input style="height:50px;width:200px"><button style="height:50px;width:200px">Go</button>"""


async def five_actions(browser: Browser) -> None:
    context = await browser.new_context()
    page = await context.new_page()
    await page.set_content(PAGE)
    for number, x in enumerate((300, 300, 100, None, 300), 1):
        await (page.mouse.click(x, 25) if x else page.keyboard.insert_text("A note."))
        assert await page.evaluate("new Promise((done) => setTimeout(() => done(window.n)))") == number
    await context.close()


async def print_rate(one: Callable[[Browser], Awaitable[None]], chromium: str, in_flight: str, count: str) -> None:
    async def slot() -> None:
        for _ in waiting:
            await one(browser)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        await one(browser)
        waiting, started = iter(range(int(count))), time.perf_counter()
        async with anyio.create_task_group() as tasks:
            for _ in range(int(in_flight)):
                tasks.start_soon(slot)
        print(int(count) / (time.perf_counter() - started))


if __name__ == "__main__":
    anyio.run(print_rate, five_actions, *sys.argv[1:])
