"""The agent that asks a model for its actions, through the gateway. It knows nothing about any one app."""

import re
from base64 import b64encode
from functools import cache

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe
from readproof.journal.screen import Screen, clip, render
from readproof.journal.steps import Action, Done, Type
from readproof.workers.agents.base import Briefing, Decision
from readproof.workers.agents.conversation import Conversation
from readproof.workers.agents.prompt import parse_reply, preamble, reply_schema

MAX_SCREEN_BYTES = 48_000
_CLIPPED = 400

_UNUSABLE = {
    "length": "your reply was cut off at the output limit; be brief",
    "content_filter": "your reply was refused or filtered",
}


class _Answer(Struct, frozen=True, omit_defaults=True):
    """The JSON object that a model is asked to reply with. It may give one `action` in place of the list."""

    reason: str = ""
    actions: tuple[Action, ...] = ()
    action: Action | None = None

    def __post_init__(self) -> None:
        if not self.actions and self.action is None:
            raise ValueError("`actions` is missing or empty")


class ModelGuiAgent:
    """The built-in model agent. A reply may hold several actions, and each of them is a step of its own."""

    def __init__(self, briefing: Briefing) -> None:
        if briefing.gateway is None:
            raise PlatformError("the model agent was given no gateway")
        self._gateway = briefing.gateway
        self._schema = reply_schema(briefing.actions, briefing.procedures)
        system = preamble(briefing.actions, briefing.size, briefing.procedures) + briefing.harness.text
        self._conversation = Conversation(system)
        self._task = briefing.instruction
        self._steps = 0
        # The steps since the last call, in words, and the actions of its reply that are still to be taken.
        self._latest: list[str] = []
        self._waiting: list[Action] = []
        self._reason = ""
        self._last: tuple[Screen, Action | None] | None = None

    async def decide(self, screen: Screen) -> Decision:
        if self._last:
            self._note_result(*self._last, screen)
        if not self._waiting and (unusable := await self._consult(screen)):
            self._record(screen, None, "your reply held no action.")
            return unusable
        action = self._waiting.pop(0)
        control = screen.control(getattr(action, "control", 0))
        target = f" on {control.role} {control.name}" if control else ""
        target += f" in: {control.context}" if control and control.context else ""
        self._record(screen, action, f"{clip(msgspec.json.encode(action).decode(), _CLIPPED)}{target}.")
        return Decision(action, self._reason)

    def _record(self, screen: Screen, action: Action | None, what: str) -> None:
        self._steps += 1
        self._last = replace(screen, error=""), action
        place = screen.title or screen.url
        self._latest.append(f"{self._steps}. {f'At {place}: ' if place else ''}{what}")

    def _note_result(self, before: Screen, action: Action | None, screen: Screen) -> None:
        """Add what the last step led to, and drop the rest of its reply if that was meant for another screen."""
        if screen.error:
            self._latest[-1] += f" Failed: {clip(screen.error, _CLIPPED)}."
        elif screen == before:
            # A weak model otherwise takes its own last step for an example, and repeats it.
            self._latest[-1] += " The screen did not change."
        if self._waiting and (why := _why_halt(before, action, screen, self._waiting[0])):
            self._latest.append(f"The rest of your reply was not carried out, since {why}.")
            self._waiting.clear()

    async def _consult(self, screen: Screen) -> Decision | None:
        """Ask the model for more actions. If its reply has none, the result is the decision that says why."""
        text, finish = await self._ask(self._prompt(screen), screen.png)
        latest, self._latest = self._latest, []
        try:
            answer = parse_reply(text, _Answer)
        except ValueError as error:
            problem = _UNUSABLE.get(finish) or f"your reply was not one JSON object with a valid action ({error})"
            # Providers refuse an empty message.
            self._conversation.add(latest, screen, clip(text.strip(), _CLIPPED) or "(nothing)")
            return Decision(None, text[:20_000], clip(problem, _CLIPPED))
        self._waiting, self._reason = list(answer.actions or filter(None, [answer.action])), answer.reason
        remembered = msgspec.json.encode(_Answer(clip(answer.reason, _CLIPPED), tuple(self._waiting))).decode()
        self._conversation.add(latest, screen, clip(remembered, 10 * _CLIPPED))
        return None

    def _prompt(self, screen: Screen) -> str:
        now = render(screen)
        if len(now.encode()) > MAX_SCREEN_BYTES:
            fits = len(now.encode()[:MAX_SCREEN_BYTES].decode(errors="ignore"))
            now = clip(now, fits) + "\n(The rest is cut off; scroll down to see it.)"
        steps = "\n".join([f"{self._steps}. The latest:", *self._latest]) if self._steps else "none."
        return f"Task: {self._task}\n\nYour steps so far: {steps}\n\nThe screen now:\n{now}"

    async def _ask(self, prompt: str, png: bytes) -> tuple[str, str]:
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(png).decode()}"}}
        content = [picture, {"type": "text", "text": prompt}] if png else prompt
        request = {
            "messages": [*self._conversation.messages(), {"role": "user", "content": content}],
            "store": False,
            # Otherwise OpenAI also charges for caching the last message, which is never sent again.
            "prompt_cache_options": {"mode": "explicit"},
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": self._schema, "strict": True},
            },
        }
        headers = {"Authorization": f"Bearer {self._gateway.token}"}
        try:
            response = await _client().post(f"{self._gateway.url}/chat/completions", json=request, headers=headers)
            answer = response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise PlatformError(f"the gateway did not answer: {describe(error)}") from None
        if response.is_error:
            raise PlatformError(answer["error"]["message"])
        choice = answer["choices"][0]
        return choice["message"].get("content") or "", choice.get("finish_reason")


def _why_halt(before: Screen, action: Action | None, screen: Screen, waiting: Action) -> str | None:
    if screen.error:
        return "that action failed"
    # A counter of characters changes its digits as one types.
    if _layout(before, digits=not isinstance(action, Type)) != _layout(screen, digits=not isinstance(action, Type)):
        return "the screen changed"
    return "you must see what your actions led to before you report" if isinstance(waiting, Done) else None


def _layout(screen: Screen, *, digits: bool) -> object:
    """All of a screen but what filling in a form changes: its controls' values and states."""
    controls = [(control.index, control.role, control.name, control.context) for control in screen.controls]
    return screen.url, screen.title, screen.text if digits else re.sub(r"\d+", "0", screen.text), controls


@cache
def _client() -> httpx.AsyncClient:
    """One for the worker. The gateway enforces the deadlines, and it is plain HTTP on this machine."""
    return httpx.AsyncClient(trust_env=False, verify=False, timeout=None, limits=httpx.Limits(max_connections=None))
