"""Model calls that no rollout makes. Each reply is kept, so that a resume does not pay for it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from readproof.common.digests import digest_value
from readproof.common.files import read_json, save
from readproof.journal.ledger import Payer
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects.chat import Chat, Message
from readproof.orchestrator.gateway.gateway import Gateway


class Ask(Protocol):
    async def __call__(
        self, label: str, system: str, prompt: str, schema: dict[str, Any] | None, sensitive: Sequence[str]
    ) -> str:
        """A model's reply, likewise remembered."""


# The ledger's name for them.
PROPOSING = "proposing and selecting"


@dataclass(frozen=True)
class Question:
    label: str
    system: str
    prompt: str
    schema: dict[str, Any] | None

    def kept_reply(self, folder: Path) -> str | None:
        return read_json(file, dict[str, str])["reply"] if (file := self._file(folder)).exists() else None

    async def ask(self, gateway: Gateway, model: Model, sensitive: Sequence[str], folder: Path) -> str:
        account = gateway.open_account(Payer(PROPOSING), model)
        try:
            gateway.declare_sensitive(account, sensitive)
            chat = Chat(self.system, (Message("user", (self.prompt,)),), model.max_output_tokens, self.schema)
            reply = (await gateway.call(account, chat)).text
        finally:
            await gateway.close_account(account)
        folder.mkdir(exist_ok=True)
        save(self._file(folder), {"label": self.label, "system": self.system, "prompt": self.prompt, "reply": reply})
        return reply

    def _file(self, folder: Path) -> Path:
        return folder / f"{digest_value([self.label, self.system, self.prompt, self.schema])[:32]}.json"
