"""One HTTP exchange with a provider, and what its failure means."""

import ipaddress
import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
    def __init__(self, kind: Kind, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.delay = delay


@dataclass
class Exposure:
    """What an exchange may cost, kept up to date as it goes so that it is right whenever it is cut off."""

    billable: bool = False
    usage: Usage | None = None
    complete: bool = False
    answered: bool = False


class ProviderClient:
    def __init__(self, model: Model, timeout: float) -> None:
        self._model = model
        self._timeout = timeout
        self._key = model.key()
        url = httpx.URL(model.provider.url)
        self._where = f"{url.scheme}://{url.netloc.decode()}"
        proxied = not _is_loopback(url.host)
        try:
            self._new_client = partial(
                httpx.AsyncClient,
                headers={"Content-Type": "application/json", **model.provider.headers(self._key)},
                # httpx's limits are for each read, so `send` keeps a total deadline of its own.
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

    @contextmanager
    def _client(self) -> Iterator[httpx.AsyncClient]:
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            yield client
        finally:
            self._idle.append(client)

    async def send(self, outbound: Outbound, exposure: Exposure) -> Reply:
        provider = self._model.provider
        try:
            with anyio.fail_after(self._timeout), self._client() as client:
                status, headers, body = await self._post(client, provider.body(outbound.chat), exposure)
        except TimeoutError:
            message = f"{self._where} gave no whole answer in {self._timeout:g} seconds (--call-timeout)"
            raise CallFailed("timeout", message) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            exposure.billable = False
            raise CallFailed("unreachable", f"cannot reach {self._where}: {self._hide(describe(error))}") from None
        except httpx.HTTPError as error:
            raise CallFailed("busy", f"the call to {self._where} broke off: {self._hide(describe(error))}") from None

        answer = None
        # The standard library's parser, since it takes the lone surrogates that a model can produce.
        with suppress(ValueError, RecursionError):
            answer = json.loads(body)
        if not 200 <= status < 300:
            raise self._failure(status, headers, answer, body, had_schema=outbound.chat.schema is not None)
        usage = exposure.usage = provider.usage(answer)
        reply = provider.reply(answer)
        # Reasoning can use the whole limit and leave no text, so only a blocked prompt may report no output.
        blocked = reply is not None and reply.finish == "content_filter" and not reply.text
        exposure.complete = usage.input > 0 and (usage.output > 0 or blocked)
        exposure.answered = reply is not None
        if reply is None:
            raise CallFailed("busy", f"{self._where} answered {status} with no reply: {self._said(answer, body)}")
        calls = tuple(ToolCall(*map(self._clean, astuple(call))) for call in reply.calls)
        return Reply(self._clean(reply.text), reply.finish, usage, calls)

    async def _post(
        self, client: httpx.AsyncClient, document: object, exposure: Exposure
    ) -> tuple[int, httpx.Headers, bytes]:
        async def trace(event: str, details: object) -> None:
            if event.endswith("send_request_headers.started"):
                exposure.billable = True

        content, body = msgspec.json.encode(document), bytearray()
        url = self._model.provider.url
        async with client.stream("POST", url, content=content, extensions={"trace": trace}) as response:
            # A clear rejection is free. 408 and 499 say only that somebody stopped waiting.
            if 300 <= response.status_code < 499 and response.status_code != 408:
                exposure.billable = False
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise CallFailed("fatal", f"{self._where} sent more than {MAX_ANSWER_BYTES // MIB} MiB")
        return response.status_code, response.headers, bytes(body)

    def _failure(
        self, status: int, headers: httpx.Headers, answer: object, body: bytes, *, had_schema: bool
    ) -> CallFailed:
        provider = self._model.provider
        said = self._said(answer, body)
        message = f"{self._where} answered {status}: {said}"
        if status == 402 or provider.out_of_money(status, answer):
            return CallFailed("fatal", f"the provider's credit or quota is used up: {message}")
        if status in (401, 403) or b"API_KEY_INVALID" in body:
            names = " or ".join(provider.key_variables)
            cause = f"the key in {names} was refused" if self._key else f"the server wants a key, so set {names}"
            return CallFailed("fatal", f"{cause}: {message}")
        if status == 404 or status < 400:
            return CallFailed("fatal", f"model {provider.model!r} or its address is not known: {message}")
        if had_schema and status in (400, 422, 500, 501) and _ABOUT_SCHEMAS.search(said):
            return CallFailed("no schemas", message)
        if "max_completion_tokens" in said:
            message += " (see --limit-field)"
        passing = status in (408, 409, 429) or status >= 500
        if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
            return CallFailed("busy", message, _delay(headers, provider.delay(answer)))
        return CallFailed("rejected", message)

    def _said(self, answer: object, body: bytes) -> str:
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
