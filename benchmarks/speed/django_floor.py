"""The floor for the Django example: its task's four pages in a new context, from a server that is running already.

A script fills in the forms, and nothing reads the pages or the store. It prints its rate.

python django_floor.py CHROMIUM IN_FLIGHT ROLLOUTS
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import anyio
from floor import print_rate
from playwright.async_api import Browser

from readproof.common.process.ports import HOST, reserved_port

SITE = Path(__file__).parents[2] / "examples/django/site"
PASSWORD = "for a benchmark"
SUBMIT = """(values) => {
  for (const [name, value] of Object.entries(values)) document.getElementById(`id_${name}`).value = value;
  document.querySelector("input[type=submit]").click();
}"""


@contextmanager
def served() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        manage = [sys.executable, "manage.py"]
        options = {"cwd": shutil.copytree(SITE, Path(folder, "site")), "stdout": subprocess.DEVNULL}
        options["env"] = os.environ | {"DJANGO_SUPERUSER_PASSWORD": PASSWORD}
        add_clerk = "createsuperuser --noinput --username clerk --email clerk@example.com"
        for words in ("migrate --run-syncdb", "loaddata records.json", add_clerk):
            subprocess.run([*manage, *words.split()], check=True, **options)
        with subprocess.Popen(
            [*manage, "runserver", "--noreload", str(port)], stderr=subprocess.DEVNULL, **options
        ) as server:
            try:
                while server.poll() is None and not is_listening(port):
                    time.sleep(0.1)
                yield f"http://{HOST}:{port}"
            finally:
                server.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


async def one(origin: str, saving: anyio.Lock, browser: Browser) -> None:
    """Writes take turns, since SQLite refuses a second writer that has read first."""
    context = await browser.new_context(base_url=origin)
    page = await context.new_page()
    await page.goto("/admin/")
    async with saving:
        await page.evaluate(SUBMIT, {"username": "clerk", "password": PASSWORD})
        await page.wait_for_url("/admin/", wait_until="commit")
    await page.wait_for_load_state()
    await page.goto("/admin/clinic/visit/add/")
    async with saving:
        await page.evaluate(SUBMIT, {"patient": "1", "kind": "C", "note": "A note."})
        await page.wait_for_url("/admin/clinic/visit/", wait_until="commit")
    await page.wait_for_load_state()
    await context.close()


if __name__ == "__main__":
    with served() as address:
        anyio.run(print_rate, partial(one, address, anyio.Lock()), *sys.argv[1:])
