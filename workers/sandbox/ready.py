"""Waiting until an instance's server answers, and saying what it answered instead."""

import html
import re
import ssl
from collections.abc import Callable
from http.client import HTTPException

import anyio

from readproof.common.errors import PlatformError, describe
from readproof.common.http import get
from readproof.workers.sandbox.app import Server, Site

_POLL_SECONDS = 0.05
# An app that answers with an error is asked less and less often, since each request fills its log.
_SLOWEST_POLL_SECONDS = 2
_BODY_BYTES = 1 << 20
_BODY_CHARACTERS = 450
_NOT_TEXT = re.compile(r"<(script|style)\b.*?(</\1>|$)|<[^<>]*>", re.S | re.I)


class _Answer:
    """What the last request for a page came to."""

    def __init__(self, site: Site, path: str, seconds: float) -> None:
        self._site = site
        self._path = path
        self._seconds = seconds
        self.words = "nothing listens on its port"
        self.status = 0
        self.body = ""

    async def ask(self) -> bool:
        """Whether the app is ready."""
        path = self._site.prefix + self._path
        try:
            self.status, self.body = await anyio.to_thread.run_sync(self._get, abandon_on_cancel=True)
        except ConnectionRefusedError:
            return False
        except ssl.SSLCertVerificationError as error:
            self.words = (
                f"its certificate is not trusted ({error.verify_message}); app.ca names the file of one to trust"
            )
        except (ConnectionError, HTTPException):
            self.words = f"a request for {path} is closed without an answer"
        except OSError as error:
            self.words = f"a request for {path} fails with {describe(error)}"
        else:
            self.words = f"{path} answers {self.status}"
            return self.status < 400 or self.status in (401, 403)
        return False

    def _get(self) -> tuple[int, str]:
        with get(self._site.url + self._path, self._site.headers, self._seconds + 1, self._site.ca) as response:
            body = response.read(_BODY_BYTES) if response.status >= 404 or response.status == 400 else b""
            return response.status, body.decode(errors="replace")

    def shown(self, hide: Callable[[str], str]) -> list[str]:
        """Secrets are hidden before it is cut, which could leave half of one."""
        text = hide(" ".join(html.unescape(_NOT_TEXT.sub(" ", hide(self.body))).split()))
        return [f"Its answer: {text[:_BODY_CHARACTERS]}"] if text else []


async def wait_until_ready(server: Server, site: Site, path: str, seconds: float, hide: Callable[[str], str]) -> None:
    answer, failure, pause = _Answer(site, path, seconds), None, _POLL_SECONDS
    with anyio.move_on_after(seconds):
        # A staging server can be down for a while, as its reset command restarts it.
        while site.is_staging or (failure := await server.failure()) is None:
            if await answer.ask():
                if server.is_ours():
                    return
                failure = "its port is served by a process that its command did not start"
                break
            await anyio.sleep(pause := min(1.3 * pause, _SLOWEST_POLL_SECONDS) if answer.status else pause)
    failure = failure or f"it was not ready in {seconds:g} seconds: {answer.words}"
    log = (await server.output()).splitlines()
    log = _without_polls(log, path) if answer.status else log
    raise PlatformError(f"the app did not start: {failure}", "\n".join([*log, *answer.shown(hide)]))


async def check_answers(site: Site, path: str, seconds: float, hide: Callable[[str], str]) -> None:
    """For a server that should be up already, and so is asked once."""
    answer = _Answer(site, path, seconds)
    if not await answer.ask():
        raise PlatformError(f"{site.url} is not ready: {answer.words}", "\n".join(answer.shown(hide)))


def _without_polls(log: list[str], path: str) -> list[str]:
    """Less the lines that record our requests, and with what each request made the app print only once."""
    lines = {re.sub(r"\d+", "", line): line for line in log if line.strip() and f"GET {path} HTTP/" not in line}
    return list(lines.values())
