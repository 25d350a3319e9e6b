"""Model calls that no rollout makes. Each reply is stored, so that a resume does not pay for it again."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readproof.common.digests import digest_value
from readproof.common.errors import ReadproofError
from readproof.common.files import read_json, save
from readproof.journal.ledger import Payer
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


Ask = Callable[[Question], Awaitable[str]]


@dataclass(frozen=True)
class ModelClient:
    """A client that puts questions to one model through the gateway, and stores the replies in a folder."""

    gateway: Gateway | None
    model: Model | None
    replies: Path
    budget: Budget

    async def ask(self, question: Question) -> str:
        if self.gateway is None or self.model is None:
            raise Halted("fault", "there is no model to ask; give --proposer-model")
        asked = {"label": question.label, "system": question.system, "prompt": question.prompt}
        file = self.replies / f"{digest_value([*asked.values(), question.schema])[:32]}.json"
        if file.exists():
            return read_json(file, dict[str, str])["reply"]
        if self.budget.is_set():
            raise self.budget.halted("it was asked to stop")
        chat = Chat(
            question.system, (Message("user", (question.prompt,)),), self.model.max_output_tokens, question.schema
        )
        account = self.gateway.open_account(Payer(PROPOSING), self.model)
        try:
            self.gateway.declare_sensitive(account, question.sensitive)
            reply = (await self.gateway.call(account, chat)).text
        except ReadproofError as error:
            raise self.budget.halted(str(error)) from None
        finally:
            await self.gateway.close_account(account)
        self.replies.mkdir(exist_ok=True)
        save(file, asked | {"reply": reply})
        return reply
