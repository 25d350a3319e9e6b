"""Finding a Chromium. Run as a module, it prints the one that it finds."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from readproof.common.errors import InputError

_ON_PATH = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
)
_ON_A_MAC = [f"/Applications/{name}.app/Contents/MacOS/{name}" for name in ("Chromium", "Google Chrome")]
_IN_PLAYWRIGHTS_CACHE = (
    ("chromium_headless_shell-*", ("*/chrome-headless-shell", "*/headless_shell")),
    ("chromium-*", ("*/chrome", "*/*.app/Contents/MacOS/*")),
)


def find_chromium(setting: str | None = None, *, headed: bool = False) -> str:
    """From the setting or `READPROOF_CHROMIUM`, else on PATH, else in Playwright's cache or a Mac's applications."""
    if chosen := setting or os.environ.get("READPROOF_CHROMIUM"):
        if headed and _is_shell(chosen):
            raise InputError(
                f"--headed needs a full Chromium, and {chosen} has no window; name another with --chromium"
            )
        if found := shutil.which(chosen):
            return str(Path(found).absolute())
        raise InputError(f"no browser at {chosen!r}; correct --chromium or READPROOF_CHROMIUM, or unset it")
    for candidate in (*_ON_PATH, *map(str, _cached()), *_ON_A_MAC):
        if not (headed and _is_shell(candidate)) and (found := shutil.which(candidate)):
            return str(Path(found).absolute())
    if headed:
        raise InputError(
            "--headed needs a full Chromium; run `apt-get install chromium` or `playwright install chromium`"
        )
    raise InputError(
        "no Chromium browser found; run `apt-get install chromium-headless-shell` or "
        "`playwright install --only-shell chromium`, or set READPROOF_CHROMIUM to its path"
    )


def _is_shell(path: str) -> bool:
    return "headless" in Path(path).name


def _cached() -> Iterator[Path]:
    cache = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or platformdirs.user_cache_dir("ms-playwright"))
    for builds, programs in _IN_PLAYWRIGHTS_CACHE:
        for build in sorted(cache.glob(builds), key=lambda path: (len(path.name), path.name), reverse=True):
            for program in programs:
                yield from build.glob(program)


if __name__ == "__main__":
    try:
        print(find_chromium())
    except InputError as error:
        sys.exit(f"error: {error}")
