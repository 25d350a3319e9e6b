"""Taking a browser's connection to another name of the app: as a SOCKS5 proxy (RFC 1928), and as its TLS server."""

import datetime
import socket
import ssl
import tempfile
from functools import cache

from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

_NO_LOGIN = b"\x05\x00"
GRANTED, REFUSED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))
_IPV4, _NAME = 1, 3


async def read_destination(browser: SocketStream) -> str:
    """As HOST:PORT. The browser then waits for `GRANTED` or `REFUSED`."""
    receive = BufferedByteReceiveStream(browser).receive_exactly
    await receive((await receive(2))[1])
    await browser.send(_NO_LOGIN)
    kind = (await receive(4))[3]
    if kind == _NAME:
        host = (await receive((await receive(1))[0])).decode(errors="replace")
    else:
        family, size = (socket.AF_INET, 4) if kind == _IPV4 else (socket.AF_INET6, 16)
        host = socket.inet_ntop(family, await receive(size))
    return f"{f'[{host}]' if ':' in host else host}:{int.from_bytes(await receive(2))}"


@cache
def own_certificate() -> ssl.SSLContext:
    """A made-up one, for a browser that is told not to check it. It offers no HTTP/2, which we could not read."""
    # Imported here, since only an https staging server needs it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=readproof")
    now, days = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=30)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - days, now + days)
    pem, context = serialization.Encoding.PEM, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        file.flush()
        context.load_cert_chain(file.name)
    return context
