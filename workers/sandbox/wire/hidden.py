"""Which requests are kept from a store that the app serves beside its pages."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote

import h11

from readproof.scorer.stores.http import HttpStore
from readproof.scorer.stores.kinds import Store
from readproof.workers.sandbox.wire.messages import header, is_write


def _parsed(target: str) -> tuple[str, set[tuple[str, str]]]:
    """A path and the fields of its query, as the most lenient of routers would read them."""
    path, _, query = re.sub(r"^\w+://[^/?]*|#.*", "", target).partition("?")
    fields = set(parse_qsl(query.lower(), keep_blank_values=True))
    return posixpath.normpath(f"/{unquote(path)}").strip("/").lower(), fields


class HiddenRoutes:
    """The routes of an instance's `http` stores, but for those that are declared `public`.

    `scripted` says that the agent can run scripts in the page, so that what the page asks for may be the agent's wish.
    """

    def __init__(self, stores: Iterable[Store] = (), *, scripted: bool = True) -> None:
        hidden = (store for store in stores if isinstance(store, HttpStore) and not store.public)
        self._stores = [(store, *_parsed(store.url)) for store in hidden]
        self._scripted = scripted
        # The paths that were asked for in vain, of stores that do not say whether they are public.
        self.refused: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._stores)

    def refuses(self, request: h11.Request) -> bool:
        if not self._stores:
            return False
        asked, fields = _parsed(request.target.decode())
        for store, path, wanted in self._stores:
            # A store at `/?format=json` does not hide the page at `/`.
            if asked != path or not wanted <= fields:
                continue
            if store.public is False:
                return True
            if not self._is_the_pages_own(request):
                self.refused.add(f"/{path}")
                return True
        return False

    def _is_the_pages_own(self, request: h11.Request) -> bool:
        """The browser sets these headers, and a page cannot."""
        if header(request, b"sec-fetch-site") != b"same-origin":
            return False
        return is_write(request) or not (self._scripted or header(request, b"sec-fetch-mode") == b"navigate")
