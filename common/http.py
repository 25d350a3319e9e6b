"""A plain HTTP request to an instance on this machine."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote, urlsplit


@contextmanager
def get(url: str, headers: Mapping[str, str], timeout: float) -> Iterator[HTTPResponse]:
    """It blocks, and uses no proxy. In a thread it costs far less than an async client does, to import and to call."""
    parts = urlsplit(url)
    target = quote(parts._replace(scheme="", netloc="", fragment="").geturl(), safe="%/?&=:@!$'()*+,;[]")
    # In one case, so that a header which the user gives replaces ours however it is spelt.
    headers = {"Accept": "*/*", "User-Agent": "readproof"} | {name.title(): value for name, value in headers.items()}
    with closing(HTTPConnection(parts.netloc, timeout=timeout)) as connection:
        connection.request("GET", target, headers=headers)
        with connection.getresponse() as response:
            yield response
