"""From an agent's request to the one that a provider is sent: checked, translated if need be, scrubbed and bounded."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import msgspec

from readproof.orchestrator.gateway.account import Account, LimitReached
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.budget.tokens import Size
from readproof.orchestrator.gateway.dialects.base import Dialect, Refused, Request
from readproof.orchestrator.gateway.dialects.chat import Image, Usage
from readproof.orchestrator.gateway.dialects.documents import Json, dig
from readproof.orchestrator.gateway.dialects.fields import objects

# The warnings for the end of a run, with how often each applied.
Notes = Counter[str]

_ABOUT_SCHEMAS = re.compile(
    r"response_?format|json_?schema|output_config\.format|structured output|response_?(mime|schema)|text\.format"
    r"|output_config\b(?!\.)",
    re.I,
)
_CACHE_FIELDS = ("cachecontrol", "promptcachebreakpoint", "promptcacheoptions")
# Without these, a reply would not be the one that the agent asked for.
_UNTRANSLATABLE = ("tools", "functions", "previous_response_id")


@dataclass(frozen=True)
class Outbound:
    """A request that is ready to be sent in `dialect`, with the most that it can use."""

    dialect: Dialect
    request: Request
    size: Size
    worst: Usage

    def with_body(self, body: Json) -> "Outbound":
        return replace(self, request=replace(self.request, body=body))

    def without(self, fields: set[str]) -> "Outbound":
        return self.with_body(self.dialect.without_optional(self.request.body, fields)) if fields else self

    def amended(self, error: str) -> "tuple[Outbound, str] | None":
        """A request that may pass where this one was rejected with `error`, and a warning that says what changed."""
        body = self.request.body
        if _ABOUT_SCHEMAS.search(error) and (plain := self.dialect.without_schema(body)) != body:
            return self.with_body(plain), "calls that went without a reply schema, which the endpoint refused"
        amended = self.dialect.amended(body, error)
        return (self.with_body(amended[0]), amended[1]) if amended else None


def prepare(account: Account, request: Request, notes: Notes, limit: int | None = None) -> Outbound:
    """`limit` is for the output, where the request has none of its own."""
    model = account.model
    spoken, dialect = request.dialect(model.dialect.model), model.speaking(request.dialect)
    body, note = spoken.adapted(request.body)
    if note:
        notes[note] += 1
    spoken.check(body)
    limit = _output_limit(spoken.output_limit(body) if limit is None else limit, model, notes)
    request = replace(request, body=body)
    if request.counts:
        dialect = dialect if type(dialect) is request.dialect else spoken
    elif type(dialect) is not request.dialect:
        request = Request(type(dialect), _translated(body, spoken, model, limit, notes))
    # Before scrubbing too, which would be slow for a request that is far too large.
    is_long = account.redactor.restores and len(msgspec.json.encode(request.body)) > model.max_input_tokens
    if is_long and not request.counts:
        _check_size(account, account.history.size_of(dialect, request.body), slack=2)
    scrubbed = replace(request, body=account.redactor.outbound(request.body))
    body = dialect.pinned(scrubbed, limit, model.reasoning_effort)
    size = account.history.size_of(dialect, body)
    if not request.counts:
        _check_size(account, size)
    marks = [dig(mark, "ttl") for key, mark in objects(body) if key in _CACHE_FIELDS]
    worst = model.worst_usage(size.bound, limit, marked=bool(marks), long=any(str(ttl).endswith("h") for ttl in marks))
    return Outbound(dialect, replace(request, body=body), size, worst)


def _check_size(account: Account, size: Size, slack: int = 1) -> None:
    most = account.model.max_input_tokens
    if size.bound > most * slack and (tokens := account.history.count(size)) > most * slack:
        raise LimitReached("agent_crash", f"a request held about {tokens:,} tokens; --max-input-tokens is {most:,}")


def _output_limit(asked: object, model: Model, notes: Notes) -> int:
    most = model.max_output_tokens
    if asked is None:
        return most
    if not isinstance(asked, int | float) or isinstance(asked, bool) or not asked >= 1:
        raise Refused(f"the output limit {asked!r:.40}", "give a number of at least 1")
    if asked > most:
        notes[f"calls whose own output limit was lowered to {most:,} tokens; --max-output-tokens raises that"] += 1
    return int(min(asked, most))


def _translated(body: Json, spoken: Dialect, model: Model, limit: int, notes: Notes) -> Json:
    chat = spoken.chat(body, limit)
    named = [f"`{name}`" for name in _UNTRANSLATABLE if body.get(name)]
    named += ["`tools`" for key, _ in objects(body) if key == "tools"]
    named += ["a tool call" for message in chat.messages if message.calls or message.role == "tool"]
    if named:
        raise Refused(
            f"{named[0]} in a {spoken.title} request for {model.name}",
            f"only plain chat is translated, so this is carried only to {spoken.provider}/ models; "
            f"give --model {spoken.provider}/NAME, with --base-url for a compatible server",
        )
    if any(isinstance(part, Image) and not part.data for message in chat.messages for part in message.parts):
        raise Refused("an image that is not base64", "send it as base64")
    for name in spoken.left_out(body):
        notes[f"calls whose `{name}` was left out, since only {spoken.provider}/ models are sent it"] += 1
    return model.dialect.body(chat)
