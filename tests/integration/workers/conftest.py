import threading
import time
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import async_playwright

from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.chromium import Launch, open_chromium
from readproof.workers.drivers.browser.locate import find_chromium
from readproof.workers.drivers.browser.spec import BrowserSpec

HEADERS = {"file": ("Content-Disposition", "attachment"), "script": ("Content-Type", "text/javascript")}


class Site(ThreadingHTTPServer):
    """Serves `pages` by path, where `to:URL` redirects, `file:TEXT` is a download and `script:CODE` a script.

    /slow and /slower answer late, and /held once `release` is set.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages = {}
        self.asked = []
        self.release = threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.target = AppTarget(self.origin, "/", bool)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        time.sleep({"/slow": 0.4, "/slower": 1.6}.get(self.path, 0))
        if self.path == "/held":
            self.server.release.wait()
        body = self.server.pages.get(self.path.partition("?")[0], "")
        kind, _, content = body.partition(":")
        if header := HEADERS.get(kind):
            self.send_response(200)
            self.send_header(*header)
            self.end_headers()
            self.wfile.write(content.encode())
            return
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


def launch(**spec):
    return Launch(find_chromium(), BrowserSpec(**spec))


@pytest.fixture(scope="module")
async def chromium():
    async with async_playwright() as playwright, open_chromium(playwright.chromium, launch()) as browser:
        yield browser


@pytest.fixture
def visit(chromium, new_site):
    @asynccontextmanager
    async def open_page(html, site=None, **others):
        site = site or new_site()
        site.pages = {"/": html} | {f"/{name}": page for name, page in others.items()}
        async with chromium.open(site.target) as driver:
            yield driver, await driver.observe()

    return open_page
