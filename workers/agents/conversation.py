"""What the model agent remembers, as chat messages that only ever grow at the end, so that providers can cache them."""

from dataclasses import dataclass
from typing import Any

from readproof.journal.screen import Screen, clip

REMEMBERED_TURNS = 40
REMEMBERED_BYTES = 32_000
_SEEN_CHARACTERS = 1_200


@dataclass(frozen=True)
class _Turn:
    """One call: the short form of what the model was told, and its reply."""

    told: str
    reply: str


class Conversation:
    """The earlier turns of a rollout. Each keeps what was new on its screen, but not the controls, which are stale."""

    def __init__(self, system: str) -> None:
        self._system = system
        self._turns: list[_Turn] = []
        self._seen: Screen | None = None

    def add(self, steps: list[str], screen: Screen, reply: str) -> None:
        """Remember a turn: the steps that led to its screen, that screen, and the model's reply to it."""
        self._turns.append(_Turn("\n".join([*steps, _summary(self._seen, screen)]), reply))
        self._seen = screen
        # Half are forgotten at once, since each change at the start costs the whole cache.
        while len(self._turns) > REMEMBERED_TURNS or (len(self._turns) > 1 and self._bytes() > REMEMBERED_BYTES):
            del self._turns[: len(self._turns) // 2]

    def messages(self) -> list[dict[str, Any]]:
        """The system message is marked for other rollouts, the last turn for the next call, and the one before it
        because OpenAI reads its cache only where the request has a mark.
        """
        messages = [_message("system", self._system, marked=True)]
        for age, turn in zip(range(len(self._turns), 0, -1), self._turns, strict=True):
            messages += [_message("user", turn.told, marked=age <= 2), {"role": "assistant", "content": turn.reply}]
        return messages

    def _bytes(self) -> int:
        return sum(len(f"{turn.told}{turn.reply}".encode(errors="replace")) for turn in self._turns)


def _message(role: str, text: str, *, marked: bool) -> dict[str, Any]:
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if marked else {}
    return {"role": role, "content": [{"type": "text", "text": text} | mark]}


def _summary(before: Screen | None, screen: Screen) -> str:
    place = f"{screen.title} ({screen.url})" if screen.title and screen.url else screen.title or screen.url or "The app"
    # What the screen before also had, such as a menu, would use up the room.
    old = set(before.text.splitlines()) if before else set()
    new = "\n".join(line for line in screen.text.splitlines() if line not in old)
    if not new:
        return f"{clip(place, 300)} showed no new text."
    more = " ..." if len(new) > _SEEN_CHARACTERS else ""
    return f"{clip(place, 300)} showed{' this new text' if before else ''}:\n{clip(new, _SEEN_CHARACTERS)}{more}"
