"""The files that an agent can upload: its task's, and those that it has downloaded."""

from collections.abc import Mapping
from contextlib import suppress

import anyio
from playwright.async_api import Download, Error

from readproof.journal.case import MAX_FILE_BYTES
from readproof.journal.screen import clip

DOWNLOAD_SECONDS = 15
SHOWN_CHARACTERS = 4_000


class Files:
    """One rollout's files by name, and its downloads that the agent has not been told of."""

    def __init__(self, given: Mapping[str, bytes]) -> None:
        self.contents = dict(given)
        self.untold: list[Download] = []

    async def tell(self) -> list[str]:
        """Wait for the downloads, and say what came of each."""
        downloads, self.untold = self.untold, []
        with anyio.move_on_after(DOWNLOAD_SECONDS):
            return [await self._keep(download) for download in downloads]
        self.untold += downloads
        return ["A download has not finished yet."]

    async def _keep(self, download: Download) -> str:
        name = download.suggested_filename
        try:
            path = await download.path()
        except Error:
            return f"The download of {name} failed."
        said = f"Downloaded {name} ({(size := path.stat().st_size):,} bytes)"
        if size > MAX_FILE_BYTES:
            return f"{said}, which is too large to upload again."
        self.contents[name] = path.read_bytes()
        with suppress(UnicodeDecodeError):
            if (text := self.contents[name].decode("utf-8-sig").strip()) and "\0" not in text:
                return f"{said}, which begins:\n{clip(text, SHOWN_CHARACTERS)}"
        return f"{said}."
