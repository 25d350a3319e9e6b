"""The connections to one provider's server, directly or through the user's proxy.

This module loads aiohttp, so import it only when a run needs a model. It takes far less CPU than httpx does.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from io import BytesIO
from types import SimpleNamespace
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
import httpx

from readproof.common.errors import PlatformError, describe
from readproof.common.files import MIB

CONNECT_SECONDS = 15
# Less than any server's own limit. A call on a connection that the server is closing could not be known to be free.
IDLE_SECONDS = 2
MAX_HEADER_BYTES = 100 * 1024


class Connections:
    """A pool that sends each request once and follows no redirect. It raises `ConnectionError` if an exchange fails.

    Only if it is `proxied` does it take a proxy and certificates from the environment.
    """

    def __init__(self, url: httpx.URL, *, proxied: bool) -> None:
        try:
            self._tls = httpx.create_ssl_context(trust_env=proxied)
            # aiohttp would look for it again, in a thread, at each call, and would send a login from ~/.netrc.
            self._proxy = _proxy_for(url) if proxied else None
        except (ValueError, OSError, httpx.InvalidURL) as error:
            raise PlatformError(f"the proxy or certificate settings cannot be used: {describe(error)}") from None
        self._session: aiohttp.ClientSession | None = None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, on_sending: Callable[[], None]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Until `on_sending` has been called, no byte of the request has left."""
        session = self._session = self._session or self._new_session()
        # aiohttp warns of more bytes than this in one piece, and a user's program may turn warnings into errors.
        data = body if len(body) <= MIB else BytesIO(body)
        try:
            async with session.post(
                url, headers=headers, data=data, proxy=self._proxy, allow_redirects=False, trace_request_ctx=on_sending
            ) as response:
                yield response
        except aiohttp.ClientResponseError as error:
            # Its own text has the proxy's address, which may hold a password.
            who = f"the proxy answered {error.status} " if isinstance(error, aiohttp.ClientHttpProxyError) else ""
            raise ConnectionError(who + " ".join(error.message.split())) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise ConnectionError(str(error) or type(error).__name__) from None

    def _new_session(self) -> aiohttp.ClientSession:
        trace = aiohttp.TraceConfig()
        # Despite its name, this comes before the headers are written, and not for a proxy's CONNECT.
        trace.on_request_headers_sent.append(_note_sending)
        # With aiodns installed, aiohttp would go around the system's resolver, which alone knows a VPN's names.
        resolver = aiohttp.ThreadedResolver()
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, resolver=resolver, limit=0, keepalive_timeout=IDLE_SECONDS),
            headers={"Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
            trace_configs=[trace],
            max_field_size=MAX_HEADER_BYTES,
        )


async def _note_sending(session: object, context: SimpleNamespace, details: object) -> None:
    # On an open connection aiohttp waits for nothing, so a call that is already cancelled would be sent and billed.
    await anyio.lowlevel.checkpoint_if_cancelled()
    context.trace_request_ctx()


def _proxy_for(url: httpx.URL) -> str | None:
    proxies, place = getproxies(), url.netloc.decode()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    # These forms in NO_PROXY are not known to `proxy_bypass`.
    exempt = {"*", url.host, f"{url.scheme}://{url.host}", f"{url.scheme}://{place}"}
    if not proxy or proxy_bypass(place) or exempt & {entry.strip() for entry in proxies.get("no", "").split(",")}:
        return None
    address = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
    if address.scheme not in ("http", "https") or not address.host or not 0 < (address.port or 1) < 65536:
        raise ValueError(f"a proxy must have an http or https address; set {url.scheme.upper()}_PROXY to one")
    return str(address)
