import threading
import time
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from readproof.workers.drivers.browser.chromium import open_chromium
from readproof.workers.drivers.browser.locate import find_chromium


class Site(ThreadingHTTPServer):
    """Serves `pages` by path. /slow and /slower answer late, /held once `release` is set, and `to:URL` redirects."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages = {}
        self.asked = []
        self.release = threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        time.sleep({"/slow": 0.4, "/slower": 1.6}.get(self.path, 0))
        if self.path == "/held":
            self.server.release.wait()
        body = self.server.pages.get(self.path.partition("?")[0], "")
        self.send_response(302 if body.startswith("to:") else 200 if body else 204)
        self.send_header("Location", body[3:] if body.startswith("to:") else "")
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html>{body}".encode() if body else b"")

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def new_site():
    sites = []

    def start():
        sites.append(Site())
        threading.Thread(target=sites[-1].serve_forever, args=(0.01,)).start()
        return sites[-1]

    yield start
    for site in sites:
        site.release.set()
        site.shutdown()
        site.server_close()


@pytest.fixture(scope="module")
async def chromium():
    async with open_chromium(find_chromium(), frames=True) as browser:
        yield browser


@pytest.fixture
def visit(chromium, new_site):
    @asynccontextmanager
    async def open_page(html, site=None, **others):
        site = site or new_site()
        site.pages = {"/": html} | {f"/{name}": page for name, page in others.items()}
        async with chromium.open(site.origin, "/") as driver:
            yield driver, await driver.observe()

    return open_page
