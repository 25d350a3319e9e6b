"""How a call reaches a provider: proxies, certificates, and what is known of one that fails."""

import asyncio
import gzip
import os
import ssl
from base64 import b64encode
from contextlib import aclosing, asynccontextmanager, closing, suppress

import httpx
import pytest

from readproof.orchestrator import PlatformError
from readproof.orchestrator.gateway.connections import Connections, _proxy_for
from testkit.provider import KEY
from tests.support.gateway import BOUND, HELLO, Agent, request
from tests.support.staging import certificate

# Only the test's own proxy is ever given this name.
FAR = "provider.invalid"


@pytest.fixture(autouse=True)
def no_proxy_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("SSL_CERT")]:
        monkeypatch.delenv(name)


def response(status, body=b"", *headers):
    return "\r\n".join([f"HTTP/1.1 {status} Status", f"content-length: {len(body)}", *headers, "", ""]).encode() + body


@asynccontextmanager
async def answering(answer, tls=None):
    """Yields the port of a server that sends these bytes and hangs up, and the heads of the requests that it gets."""
    heads = []

    async def connected(reader, writer):
        with closing(writer), suppress(EOFError, OSError):
            heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            await reader.readexactly(int(head.lower().partition("content-length:")[2].partition("\r")[0] or 0))
            writer.write(answer)

    async with await asyncio.start_server(connected, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], heads


async def failure_of(connect, base_url):
    """The error of a call, and what it cost."""
    async with connect(base_url=base_url) as (gateway, account):
        with pytest.raises(PlatformError) as failed:
            await gateway.call(account(), HELLO)
    return str(failed.value), gateway.ledger.spent


async def test_a_tunnel_that_the_proxy_refuses_is_free_and_shows_no_key_or_password(connect, monkeypatch):
    async with answering(response(403)) as (port, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{port}")
        error, spent = await failure_of(connect, f"https://{FAR}/v1")
    assert (error, spent) == (f"cannot reach https://{FAR}: the proxy answered 403 Status", 0)
    assert heads[0].startswith(f"CONNECT {FAR}:443 ")
    assert b64encode(b"me:hunter2").decode() in heads[0]
    assert KEY not in heads[0]


async def test_a_server_on_loopback_is_never_proxied(connect, monkeypatch):
    async with answering(response(403)) as (port, heads):
        monkeypatch.setenv("ALL_PROXY", f"127.0.0.1:{port}")
        async with connect() as (gateway, account):
            await gateway.call(account(), HELLO)
        assert heads == []
        await failure_of(connect, f"http://{FAR}/v1")
    assert heads[0].startswith(f"POST http://{FAR}/v1/chat/completions ")


@pytest.mark.parametrize(
    ("exempt", "is_proxied"),
    [
        *((entry, False) for entry in ("*", "a, *", FAR, ".invalid", f"{FAR}:8443", f"https://{FAR}")),
        *((entry, True) for entry in ("", "der.invalid", f"{FAR}:1", f"http://{FAR}")),
    ],
)
def test_what_no_proxy_exempts(monkeypatch, exempt, is_proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert _proxy_for(httpx.URL(f"https://{FAR}:8443/v1")) == ("http://127.0.0.1:1" if is_proxied else None)


@pytest.mark.parametrize(("name", "value"), [("ALL_PROXY", "socks5://127.0.0.1:1"), ("SSL_CERT_FILE", "absent.pem")])
def test_a_setting_that_cannot_be_used_is_refused_at_the_start(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(PlatformError, match="the proxy or certificate settings cannot be used"):
        Connections(httpx.URL(f"https://{FAR}"), proxied=True)


async def test_a_certificate_must_be_trusted_before_anything_is_sent(tmp_path, monkeypatch):
    certificate(file := tmp_path / "own.pem")
    tls, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(file)

    async def post(url):
        async with (
            aclosing(Connections(httpx.URL(url), proxied=True)) as connections,
            connections.post(url, {}, b"{}", lambda: sent.append(url)) as answer,
        ):
            return await answer.read()

    async with answering(response(200, gzip.compress(b"Hello."), "content-encoding: gzip"), tls) as (port, _):
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            await post(f"https://localhost:{port}")
        assert sent == []
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert await post(f"https://localhost:{port}") == b"Hello."
    assert len(sent) == 1


@pytest.mark.filterwarnings("error::ResourceWarning")
async def test_a_large_request_is_sent_whole_in_a_program_whose_warnings_are_errors():
    async with answering(response(200, b"Hello.")) as (port, heads):
        url = f"http://127.0.0.1:{port}"
        async with (
            aclosing(Connections(httpx.URL(url), proxied=False)) as connections,
            connections.post(url, {}, bytes(3_000_000), lambda: None) as answer,
        ):
            assert await answer.read() == b"Hello."
    assert {"content-length: 3000000", "content-type: application/json"} <= set(heads[0].lower().splitlines())


async def test_a_redirect_is_not_followed(connect, provider):
    async with answering(response(307, b"", "location: /elsewhere")) as (port, heads):
        error, spent = await failure_of(connect, f"http://127.0.0.1:{port}/v1")
    assert "answered 307" in error
    assert (len(heads), spent) == (1, 0)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"not HTTP\r\n\r\n",
        response(200, b"{}")[:-1],
        response(200, b"not gzip", "content-encoding: gzip"),
    ],
)
async def test_a_request_that_left_is_charged_each_time_and_never_sent_again_unseen(connect, answer):
    async with answering(answer) as (port, heads):
        error, spent = await failure_of(connect, f"http://127.0.0.1:{port}/v1")
    assert "broke off" in error
    assert (len(heads), spent) == (6, 6 * BOUND)


async def test_a_header_that_cannot_be_sent_on_is_left_out(connect, provider):
    async with connect() as (gateway, account):
        answer = await Agent(gateway, account).ask("chat", headers={"openai-beta": "a\x01b"})
    assert answer.status_code == 200
    assert "openai-beta" not in provider.calls[0].headers


async def test_an_agent_that_offers_http_2_is_answered(connect):
    """Java's client does so by default."""
    async with connect(served=True) as (gateway, account), httpx.AsyncClient(verify=False, trust_env=False) as http:
        headers = {"authorization": f"Bearer {account().token}", "connection": "upgrade", "upgrade": "h2c"}
        answer = await http.post(f"{gateway.url}/chat/completions", json=request("chat")[1], headers=headers)
    assert "Hello." in answer.text


@pytest.mark.parametrize(("levels", "is_refused"), [(100, False), (101, True)])
async def test_a_request_may_be_nested_only_so_deeply(connect, levels, is_refused):
    nested = "leaf"
    for level in range(levels - 1):
        nested = [nested] if level % 2 else {"in": nested}
    async with connect() as (gateway, account):
        answer = await Agent(gateway, account).ask("chat", extra=nested)
    assert ("at most 100 levels" in answer.text) is is_refused
