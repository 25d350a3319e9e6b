"""What a provider's error means: whether to try again, and whom it stops."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from readproof.common.errors import PlatformError
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.documents import Json, as_text, count, dig, string, table

MAX_DELAY_SECONDS = 120

# `busy` may pass by itself, and `fatal` will fail every call. `cut` is a stream that the agent has a part of. The last
# three are about one request: it is wrong, the provider's moderation stopped it, or the model cannot take so much.
Kind = Literal["unreachable", "timeout", "busy", "fatal", "cut", "rejected", "flagged", "too large"]

_TOO_LARGE = re.compile(
    r"context_length_exceeded|maximum context length|prompt is too long|input token count.*exceeds|exceed_context_size"
)
# An error inside a 200 may have only a name.
_STATUSES = {"invalid_request_error": 400, "invalid_prompt": 400, "context_length_exceeded": 400}


class CallFailed(PlatformError):
    """A failed exchange with a provider, which may have sent a `status` and an `answer`, and asked for a `delay`."""

    def __init__(
        self, kind: Kind, message: str, delay: float | None = None, status: int = 502, answer: Json | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.delay = delay
        self.status = status
        self.answer = answer or {}


def status_of(error: Json) -> int:
    """The status that an error inside a 200 stands for."""
    if 400 <= (code := count(error, "code")) < 600:
        return code
    return _STATUSES.get(string(error, "code") or string(error, "type"), 502)


def failure(
    dialect: Dialect, status: int, headers: Mapping[str, str], answer: Json, message: str, *, has_key: bool
) -> CallFailed:
    error, delay = as_text(answer.get("error")), _delay(headers, dialect.delay(answer))
    # OpenRouter has a limit on the money in flight, a budget for each key, and moderation of each input.
    details = table(answer, "error", "metadata")
    if status == 402 and delay is not None:
        return CallFailed("busy", message, delay)
    if status == 402 or (status == 403 and details.get("limit_source")) or dialect.out_of_money(status, answer):
        return CallFailed("fatal", f"the provider's credit or quota is used up: {message}")
    if status == 403 and re.search(r"flagged|moderation|guardrail|request blocked|\"patterns\"", error, re.I):
        return CallFailed("flagged", message, None, status, answer)
    if status in (401, 403) or "API_KEY_INVALID" in error:
        names = " or ".join(dialect.key_variables)
        cause = f"the key in {names} was refused" if has_key else f"the server wants a key, so set {names}"
        return CallFailed("fatal", f"{cause}: {message}")
    # A 404 that names a field is about something stored, such as an earlier reply.
    if status < 400 or (status == 404 and dig(answer, "error", "param") in (None, "model")):
        return CallFailed("fatal", f"model {dialect.model!r} or its address is not known: {message}")
    if status == 413 or (status == 400 and _TOO_LARGE.search(error)):
        return CallFailed("too large", message, None, status, answer)
    if "max_completion_tokens" in message:
        message += " (see --limit-field)"
    transient = status in (408, 409, 429) or status >= 500
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient)
    return CallFailed("busy" if retry else "rejected", message, delay, status, answer)


def _delay(headers: Mapping[str, str], in_body: str | None) -> float | None:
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
