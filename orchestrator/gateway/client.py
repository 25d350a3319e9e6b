"""One HTTP exchange with a provider, whose answer comes whole or as a stream of events."""

import ipaddress
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial

import anyio
import httpx
import msgspec

from readproof.common.errors import PlatformError, describe, printable
from readproof.common.files import MIB
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.chat import Usage
from readproof.orchestrator.gateway.dialects.documents import Json, dig, parsed, table
from readproof.orchestrator.gateway.failures import CallFailed, failure, status_of
from readproof.orchestrator.gateway.request import Outbound

# A stream takes a few hundred bytes for each token.
MAX_ANSWER_BYTES = 64 * MIB
CONNECT_SECONDS = 15
# After a stream has said that its reply is whole, the wait for its usage and its end.
LAST_EVENTS_SECONDS = 10

_EVENT_END = re.compile(rb"\r?\n\r?\n")


@dataclass
class Exchange:
    """What is known of an exchange. It is updated as the exchange goes, so it is right if that is cut off."""

    billable: bool = False
    answer: Json = field(default_factory=dict)
    events: list[Json] = field(default_factory=list)
    # Whether the stream said that its reply is whole.
    finished: bool = False
    usage: Usage = field(default_factory=Usage)
    usage_is_complete: bool = False
    answered: bool = False


class ProviderClient:
    """The HTTP client for one model. It sends each request once, and hides the key in whatever comes back."""

    def __init__(self, model: Model, timeout: float) -> None:
        self._timeout = timeout
        self._key = model.key()
        url = httpx.URL(model.dialect.base)
        self._origin = f"{url.scheme}://{url.netloc.decode()}"
        proxied = not is_loopback(url.host)
        try:
            self._new_client = partial(
                httpx.AsyncClient,
                headers={"Content-Type": "application/json"},
                # httpx's limits are for each read, so `send` has a total deadline of its own.
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx.Limits(keepalive_expiry=2),
                verify=httpx.create_ssl_context(trust_env=proxied),
                trust_env=proxied,
            )
            # A client for each call in flight. In one shared pool, every request examines every connection.
            self._idle = [self._new_client()]
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise PlatformError(f"the proxy or certificate settings cannot be used: {describe(error)}") from None

    async def close(self) -> None:
        for client in self._idle:
            await client.aclose()

    async def send(self, outbound: Outbound, exchange: Exchange, on_event: Callable[[], None] = lambda: None) -> None:
        """Return once `exchange.answer` is a reply, or a count of tokens. `on_event` is told of each new event."""
        dialect = outbound.dialect
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            with anyio.fail_after(self._timeout) as deadline:
                await self._post(client, outbound, exchange, on_event, deadline)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            exchange.billable = False
            raise CallFailed("unreachable", f"cannot reach {self._origin}: {self._hide(describe(error))}") from None
        except TimeoutError:
            if not exchange.finished:
                message = f"{self._origin} gave no whole answer in {self._timeout:g} seconds (--call-timeout)"
                raise CallFailed("timeout", message) from None
        except httpx.HTTPError as error:
            if not exchange.finished:
                message = f"the call to {self._origin} broke off: {self._hide(describe(error))}"
                raise CallFailed("busy", message) from None
        finally:
            self._idle.append(client)
            _read_usage(dialect, exchange)
        if not (exchange.answered or outbound.request.counts):
            raise CallFailed("busy", f"{self._origin} answered 200 with no whole reply: {_excerpt(exchange.answer)}")

    async def _post(
        self,
        client: httpx.AsyncClient,
        outbound: Outbound,
        exchange: Exchange,
        on_event: Callable[[], None],
        deadline: anyio.CancelScope,
    ) -> None:
        async def trace(event: str, details: object) -> None:
            if event.endswith("send_request_headers.started"):
                exchange.billable = True

        dialect, request = outbound.dialect, outbound.request
        content, headers = msgspec.json.encode(request.body), dialect.headers(self._key, request.headers)
        post = client.stream(
            "POST", dialect.url(request), content=content, headers=headers, extensions={"trace": trace}
        )
        async with post as response, aclosing(self._documents(response)) as documents:
            # A clear rejection is free. 408 and 499 say only that somebody stopped waiting.
            if 300 <= response.status_code < 499 and response.status_code != 408:
                exchange.billable = False
            async for document in documents:
                if not _is_stream(response):
                    exchange.answer = document
                self._check(dialect, response, document)
                if _is_stream(response):
                    exchange.events.append(document)
                    if dialect.finishes(document) and not exchange.finished:
                        exchange.finished = True
                        deadline.deadline = anyio.current_time() + LAST_EVENTS_SECONDS
                    on_event()

    async def _documents(self, response: httpx.Response) -> AsyncGenerator[Json, None]:
        """The JSON of each event of a stream, or of the whole body."""
        size, rest = 0, bytearray()
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                raise CallFailed("fatal", f"{self._origin} sent more than {MAX_ANSWER_BYTES // MIB} MiB")
            rest += chunk
            if _is_stream(response) and b"\n" in chunk:
                *events, last = _EVENT_END.split(rest)
                rest = bytearray(last)
                for event in events:
                    if document := self._event(event):
                        yield document
        if not _is_stream(response):
            yield self._document(bytes(rest)) or {
                "error": self._hide(rest.decode(errors="replace"))[:2000] or "(nothing)"
            }
        elif document := self._event(bytes(rest)):
            yield document

    def _event(self, event: bytes) -> Json:
        """Comments, and the `[DONE]` of Chat Completions, hold nothing. Gemini sends an error as bare JSON."""
        data = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
        return self._document(b"\n".join(data) or event)

    def _document(self, data: bytes) -> Json:
        with suppress(ValueError, RecursionError):
            document = parsed(self._hide(data.decode(errors="replace")))
            # Gemini's compatible server puts an error in a list.
            return table(document) or table(document, 0)
        return {}

    def _check(self, dialect: Dialect, response: httpx.Response, answer: Json) -> None:
        status = response.status_code
        if response.is_success:
            if (error := dialect.error_in(answer)) is None:
                return
            status, answer = status_of(error), {"error": error}
        inside = " with an error" if response.is_success else ""
        message = f"{self._origin} answered {response.status_code}{inside}: {_excerpt(answer)}"
        raise failure(dialect, status, response.headers, answer, message, has_key=bool(self._key))

    def _hide(self, text: str) -> str:
        """Servers quote keys back in their errors. One as short as "x" is a placeholder, and a common word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "")


def _read_usage(dialect: Dialect, exchange: Exchange) -> None:
    """A stream that was cut off may have given the usage so far, which is not what is billed."""
    if exchange.events:
        exchange.answer = dialect.assembled(exchange.events)
    usage = exchange.usage = dialect.usage(exchange.answer)
    reply = dialect.reply(exchange.answer)
    is_whole = exchange.finished or not exchange.events
    # Reasoning can use the whole limit and leave no text, so only a blocked prompt may report no output.
    blocked = reply is not None and reply.finish == "content_filter" and not reply.text
    exchange.usage_is_complete = is_whole and usage.input > 0 and (usage.output > 0 or blocked)
    exchange.answered = is_whole and reply is not None and dialect.error_in(exchange.answer) is None


def _excerpt(answer: Json) -> str:
    message = dig(answer, "error", "message") or answer.get("error") or answer
    return printable(" ".join(str(message).split())[:300])


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
