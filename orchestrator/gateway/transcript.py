"""A caller's model calls as the journal keeps them."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from readproof.journal import calls
from readproof.journal.calls import ModelCall
from readproof.orchestrator.gateway.dialects.chat import Image, Message


class Transcript:
    """The calls that have ended since they were last taken, each with only those of its messages that are new."""

    def __init__(self) -> None:
        self._calls: list[ModelCall] = []
        self._sent: Counter[int] = Counter()
        self._replies: set[str] = set()

    def new_in(self, messages: Iterable[Message]) -> tuple[calls.Message, ...]:
        """A message that a request holds more often than any earlier one did, such as a second "ok", is new too."""
        new, held = [], Counter[int]()
        for message in messages:
            images = [part for part in message.parts if isinstance(part, Image)]
            if not (message.text or images or message.answers) or self._is_reply(message):
                continue
            # An agent may drop old screenshots from its history, which leaves a tool's result the same message.
            held[key := hash((message.role, message.answers or (message.text, *images)))] += 1
            if held[key] > self._sent[key]:
                new.append(calls.Message(message.role, message.text, len(images), message.answers))
        self._sent |= held
        return tuple(new)

    def add(self, call: ModelCall) -> None:
        if call.reply:
            self._replies.add("".join(call.reply.split()))
        # An agent that repeats a refused call in a loop would fill the journal.
        if not (call.error and self._calls and _untimed(call) == replace(_untimed(self._calls[-1]), prompt=())):
            self._calls.append(call)

    def take(self) -> list[ModelCall]:
        taken, self._calls = self._calls, []
        return taken

    def _is_reply(self, message: Message) -> bool:
        """An agent may send a reply back in pieces, or with other spacing."""
        if message.role != "assistant":
            return False
        said = "".join(message.text.split())
        return said in self._replies or any(said in old for old in self._replies)


def _untimed(call: ModelCall) -> ModelCall:
    return replace(call, started_at=0, elapsed_ms=0)
