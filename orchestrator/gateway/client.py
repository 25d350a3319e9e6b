"""One HTTP exchange with a provider, whose answer comes whole or as a stream of events."""

import ipaddress
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio
import httpx
import msgspec

from readproof.common.errors import printable
from readproof.common.files import MIB
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.chat import Usage
from readproof.orchestrator.gateway.dialects.documents import Json, dig, parsed, table
from readproof.orchestrator.gateway.failures import CallFailed, failure, status_of
from readproof.orchestrator.gateway.request import Outbound

if TYPE_CHECKING:
    from aiohttp import ClientResponse

# A stream takes a few hundred bytes for each token.
MAX_ANSWER_BYTES = 64 * MIB
# After a stream has said that its reply is whole, the wait for its usage and its end.
LAST_EVENTS_SECONDS = 10

_EVENT_END = re.compile(rb"\r?\n\r?\n")


@dataclass
class Exchange:
    """What is known of an exchange. It is updated as the exchange goes, so it is right if that is cut off."""

    # Whether any of the request may have left.
    sent: bool = False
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
        from readproof.orchestrator.gateway.connections import Connections

        self._timeout = timeout
        self._key = model.key()
        url = httpx.URL(model.dialect.base)
        self._origin = f"{url.scheme}://{url.netloc.decode()}"
        self._connections = Connections(url, proxied=not is_loopback(url.host))

    async def close(self) -> None:
        await self._connections.aclose()

    async def send(self, outbound: Outbound, exchange: Exchange, on_event: Callable[[], None] = lambda: None) -> None:
        """Return once `exchange.answer` is a reply, or a count of tokens. `on_event` is told of each new event."""
        try:
            with anyio.fail_after(self._timeout) as deadline:
                await self._post(outbound, exchange, on_event, deadline)
        except TimeoutError:
            if not exchange.finished:
                message = f"{self._origin} gave no whole answer in {self._timeout:g} seconds (--call-timeout)"
                raise CallFailed("timeout", message) from None
        except ConnectionError as error:
            cause = printable(self._hide(str(error)).partition("\n")[0])
            if not exchange.sent:
                raise CallFailed("unreachable", f"cannot reach {self._origin}: {cause}") from None
            if not exchange.finished:
                raise CallFailed("busy", f"the call to {self._origin} broke off: {cause}") from None
        finally:
            _read_usage(outbound.dialect, exchange)
        if not (exchange.answered or outbound.request.counts):
            raise CallFailed("busy", f"{self._origin} answered 200 with no whole reply: {_excerpt(exchange.answer)}")

    async def _post(
        self, outbound: Outbound, exchange: Exchange, on_event: Callable[[], None], deadline: anyio.CancelScope
    ) -> None:
        def on_sending() -> None:
            exchange.sent = exchange.billable = True

        dialect, request = outbound.dialect, outbound.request
        body, headers = msgspec.json.encode(request.body), dialect.headers(self._key, request.headers)
        post = self._connections.post(dialect.url(request), headers, body, on_sending)
        async with post as response, aclosing(self._documents(response)) as documents:
            # A clear rejection is free. 408 and 499 say only that somebody stopped waiting.
            if 300 <= response.status < 499 and response.status != 408:
                exchange.billable = False
            is_stream = _is_stream(response)
            async for document in documents:
                if not is_stream:
                    exchange.answer = document
                self._check(dialect, response, document)
                if is_stream:
                    exchange.events.append(document)
                    if dialect.finishes(document) and not exchange.finished:
                        exchange.finished = True
                        deadline.deadline = anyio.current_time() + LAST_EVENTS_SECONDS
                    on_event()

    async def _documents(self, response: "ClientResponse") -> AsyncGenerator[Json, None]:
        """The JSON of each event of a stream, or of the whole body."""
        size, rest, is_stream = 0, bytearray(), _is_stream(response)
        async for chunk in response.content.iter_any():
            if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                raise CallFailed("fatal", f"{self._origin} sent more than {MAX_ANSWER_BYTES // MIB} MiB")
            rest += chunk
            if is_stream and b"\n" in chunk:
                *events, last = _EVENT_END.split(rest)
                rest = bytearray(last)
                for event in events:
                    if document := self._event(event):
                        yield document
        if not is_stream:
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

    def _check(self, dialect: Dialect, response: "ClientResponse", answer: Json) -> None:
        status = response.status
        if _is_success(response):
            if (error := dialect.error_in(answer)) is None:
                return
            status, answer = status_of(error), {"error": error}
        inside = " with an error" if _is_success(response) else ""
        message = f"{self._origin} answered {response.status}{inside}: {_excerpt(answer)}"
        raise failure(dialect, status, response.headers, answer, message, has_key=bool(self._key))

    def _hide(self, text: str) -> str:
        """Servers quote keys back in their errors. One as short as "x" is a placeholder, and a common word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _is_success(response: "ClientResponse") -> bool:
    return 200 <= response.status < 300


def _is_stream(response: "ClientResponse") -> bool:
    return _is_success(response) and "text/event-stream" in response.headers.get("content-type", "")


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
