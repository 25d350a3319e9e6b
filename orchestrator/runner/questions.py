"""Model calls that no rollout makes. Each reply is stored, so that a resume does not pay for it again."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from readproof.common.digests import digest_value
from readproof.common.errors import ReadproofError
from readproof.common.files import read_json, save
from readproof.journal.ledger import Payer
from readproof.orchestrator.gateway.account import Account
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects.chat import Chat, Message
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.runner.budget import PROPOSING, Budget, Halted


@dataclass(frozen=True)
class Question:
    """One prompt for a model. `schema` is that of the reply, and `sensitive` are the values to scrub."""

    label: str
    system: str
    prompt: str
    schema: dict[str, Any] | None
    sensitive: Sequence[str]


class _Stored(Struct, frozen=True):
    """A file in `replies/`. One that a proposer's program left has other fields."""

    label: str
    system: str = ""
    prompt: str = ""
    reply: str = ""
    format: int = 1


Ask = Callable[[Question], Awaitable[str]]


@dataclass(frozen=True)
class ModelClient:
    """A client that puts questions to one model through the gateway, and stores the replies in a folder."""

    gateway: Gateway | None
    model: Model | None
    replies: Path
    budget: Budget

    async def ask(self, question: Question) -> str:
        asked = {"label": question.label, "system": question.system, "prompt": question.prompt}
        file = self.replies / f"{digest_value([*asked.values(), question.schema])[:32]}.json"
        if file.exists():
            return read_json(file, _Stored).reply
        if self.budget.is_set():
            raise self.budget.halted("it was asked to stop")
        async with self.account(question.sensitive) as (gateway, account):
            limit = account.model.max_output_tokens
            chat = Chat(question.system, (Message("user", (question.prompt,)),), limit, question.schema)
            try:
                reply = (await gateway.call(account, chat)).text
            except ReadproofError as error:
                raise self.budget.halted(str(error)) from None
        self.replies.mkdir(exist_ok=True)
        save(file, _Stored(**asked, reply=reply, format=2))
        return reply

    @asynccontextmanager
    async def account(self, sensitive: Sequence[str]) -> AsyncIterator[tuple[Gateway, Account]]:
        if self.gateway is None or self.model is None:
            raise Halted("fault", "there is no model to ask; give --proposer-model")
        account = self.gateway.open_account(Payer(PROPOSING), self.model)
        try:
            try:
                self.gateway.declare_sensitive(account, sensitive)
            except ReadproofError as error:
                raise self.budget.halted(str(error)) from None
            yield self.gateway, account
        finally:
            await self.gateway.close_account(account)


def reusing_first_format(ask: Ask, replies: Path) -> Ask:
    """`ask`, but a search that release 0.1.0 began gets the replies that it has paid for, though prompts have changed.

    Those are found by their label. The tries at one edit share it, and each has a longer prompt than the one before.
    """
    stored = (read_json(file, _Stored) for file in replies.glob("*.json"))
    left: defaultdict[str, list[str]] = defaultdict(list)
    for one in sorted((one for one in stored if one.format == 1), key=lambda one: -len(one.prompt)):
        left[one.label].append(one.reply)

    async def reusing(question: Question) -> str:
        return left[question.label].pop() if left[question.label] else await ask(question)

    return reusing
