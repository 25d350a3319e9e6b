"""A plain HTTP request to an instance."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import quote, urlsplit


@cache
def tls_context(ca: str = "") -> ssl.SSLContext:
    """One that trusts what the system does, and the certificates in the file `ca`."""
    context = ssl.create_default_context()
    if ca:
        context.load_verify_locations(ca)
    return context


@contextmanager
def get(url: str, headers: Mapping[str, str], timeout: float, ca: str = "") -> Iterator[HTTPResponse]:
    """It blocks, and uses no proxy. In a thread it costs far less than an async client does, to import and to call."""
    parts = urlsplit(url)
    target = quote(parts._replace(scheme="", netloc="", fragment="").geturl(), safe="%/?&=:@!$'()*+,;[]")
    # In one case, so that a header which the user gives replaces ours however it is spelt.
    headers = {"Accept": "*/*", "User-Agent": "readproof"} | {name.title(): value for name, value in headers.items()}
    connection = HTTPConnection(parts.netloc, timeout=timeout)
    if parts.scheme == "https":
        connection = HTTPSConnection(parts.netloc, timeout=timeout, context=tls_context(ca))
    with closing(connection):
        connection.request("GET", target, headers=headers)
        with connection.getresponse() as response:
            yield response
