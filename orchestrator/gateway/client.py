"""One HTTP exchange with a provider, and what its failure means."""

import ipaddress
import json
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Literal

import anyio
import httpx
import msgspec
from msgspec.structs import astuple

from readproof.common.errors import PlatformError, describe, printable
from readproof.common.files import MIB
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects.base import dig
from readproof.orchestrator.gateway.dialects.chat import Reply, ToolCall, Usage
from readproof.orchestrator.gateway.privacy.outbound import Outbound

MAX_ANSWER_BYTES = 16 * MIB
MAX_DELAY_SECONDS = 120
CONNECT_SECONDS = 15

_ABOUT_SCHEMAS = re.compile(r"response_?format|json_?schema|output_config|structured output|response_?mime", re.I)

# `busy` may pass by itself; `fatal` will fail every call; `rejected` is about this one request.
Kind = Literal["unreachable", "timeout", "busy", "no schemas", "rejected", "fatal"]


class CallFailed(PlatformError):
    """A failed exchange with a provider. `delay` is how many seconds the provider asked us to wait."""

    def __init__(self, kind: Kind, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.delay = delay


@dataclass
class Billing:
    """What is known of an exchange's cost. It is updated as the exchange goes, so it is right if that is cut off."""

    billable: bool = False
    usage: Usage = field(default_factory=Usage)
    usage_is_complete: bool = False
    answered: bool = False


class ProviderClient:
    """The HTTP client for one model. It sends each request once, and hides the key in whatever comes back."""

    def __init__(self, model: Model, timeout: float) -> None:
        self._model = model
        self._timeout = timeout
        self._key = model.key()
        url = httpx.URL(model.dialect.url)
        self._origin = f"{url.scheme}://{url.netloc.decode()}"
        proxied = not _is_loopback(url.host)
        try:
            self._new_client = partial(
                httpx.AsyncClient,
                headers={"Content-Type": "application/json", **model.dialect.headers(self._key)},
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

    async def send(self, outbound: Outbound, billing: Billing) -> Reply:
        dialect = self._model.dialect
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            with anyio.fail_after(self._timeout):
                response, body = await self._post(client, dialect.body(outbound.chat), billing)
        except TimeoutError:
            message = f"{self._origin} gave no whole answer in {self._timeout:g} seconds (--call-timeout)"
            raise CallFailed("timeout", message) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            billing.billable = False
            raise CallFailed("unreachable", f"cannot reach {self._origin}: {self._hide(describe(error))}") from None
        except httpx.HTTPError as error:
            raise CallFailed("busy", f"the call to {self._origin} broke off: {self._hide(describe(error))}") from None
        finally:
            self._idle.append(client)

        answer = None
        # The standard library's parser, since it takes the lone surrogates that a model can produce.
        with suppress(ValueError, RecursionError):
            answer = json.loads(body)
        if not response.is_success:
            raise self._failure(response, answer, body, had_schema=outbound.chat.schema is not None)
        usage = billing.usage = dialect.usage(answer)
        reply = dialect.reply(answer)
        # Reasoning can use the whole limit and leave no text, so only a blocked prompt may report no output.
        blocked = reply is not None and reply.finish == "content_filter" and not reply.text
        billing.usage_is_complete = usage.input > 0 and (usage.output > 0 or blocked)
        billing.answered = reply is not None
        if reply is None:
            excerpt = self._excerpt(answer, body)
            raise CallFailed("busy", f"{self._origin} answered {response.status_code} with no reply: {excerpt}")
        calls = tuple(ToolCall(*map(self._clean, astuple(call))) for call in reply.calls)
        return Reply(self._clean(reply.text), reply.finish, usage, calls)

    async def _post(self, client: httpx.AsyncClient, request: object, billing: Billing) -> tuple[httpx.Response, bytes]:
        async def trace(event: str, details: object) -> None:
            if event.endswith("send_request_headers.started"):
                billing.billable = True

        content, body = msgspec.json.encode(request), bytearray()
        url = self._model.dialect.url
        async with client.stream("POST", url, content=content, extensions={"trace": trace}) as response:
            # A clear rejection is free. 408 and 499 say only that somebody stopped waiting.
            if 300 <= response.status_code < 499 and response.status_code != 408:
                billing.billable = False
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise CallFailed("fatal", f"{self._origin} sent more than {MAX_ANSWER_BYTES // MIB} MiB")
        return response, bytes(body)

    def _failure(self, response: httpx.Response, answer: object, body: bytes, *, had_schema: bool) -> CallFailed:
        dialect, status, headers = self._model.dialect, response.status_code, response.headers
        error_text = self._excerpt(answer, body)
        message = f"{self._origin} answered {status}: {error_text}"
        if status == 402 or dialect.out_of_money(status, answer):
            return CallFailed("fatal", f"the provider's credit or quota is used up: {message}")
        if status in (401, 403) or b"API_KEY_INVALID" in body:
            names = " or ".join(dialect.key_variables)
            cause = f"the key in {names} was refused" if self._key else f"the server wants a key, so set {names}"
            return CallFailed("fatal", f"{cause}: {message}")
        if status == 404 or status < 400:
            return CallFailed("fatal", f"model {dialect.model!r} or its address is not known: {message}")
        if had_schema and status in (400, 422, 500, 501) and _ABOUT_SCHEMAS.search(error_text):
            return CallFailed("no schemas", message)
        if "max_completion_tokens" in error_text:
            message += " (see --limit-field)"
        transient = status in (408, 409, 429) or status >= 500
        if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient):
            return CallFailed("busy", message, _delay(headers, dialect.delay(answer)))
        return CallFailed("rejected", message)

    def _excerpt(self, answer: object, body: bytes) -> str:
        message = dig(answer, "error", "message") or dig(answer, "error") or body[:2000].decode(errors="replace")
        return printable(" ".join(self._hide(str(message)).split())[:300]) or "(nothing)"

    def _clean(self, text: str) -> str:
        return self._hide(text.encode(errors="replace").decode())

    def _hide(self, text: str) -> str:
        """Servers quote keys back in their errors. One as short as "x" is a placeholder, and a common word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _delay(headers: httpx.Headers, in_body: str | None) -> float | None:
    hints = ((headers.get("retry-after-ms"), 0.001), (headers.get("retry-after"), 1), (in_body, 1))
    for hint, unit in hints:
        if hint and (seconds := _seconds(hint)) is not None and 0 <= seconds < math.inf:
            return min(seconds * unit, MAX_DELAY_SECONDS)
    return None


def _seconds(hint: str) -> float | None:
    with suppress(ValueError):
        return float(hint)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(hint).timestamp() - time.time()
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
