"""The agent that asks a model for each action, through the gateway. It knows nothing about any one app."""

import json
from base64 import b64encode
from functools import cache

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe
from readproof.journal.screen import Screen, clip, render
from readproof.journal.steps import Action
from readproof.workers.agents.base import Briefing, Decision
from readproof.workers.agents.prompt import parse_reply, preamble, reply_schema

REMEMBERED_STEPS = 40
MAX_SCREEN_BYTES = 48_000
_CLIPPED = 400

_UNUSABLE = {
    "length": "your reply was cut off at the output limit; be brief",
    "content_filter": "your reply was refused or filtered",
}


class _Answer(Struct, frozen=True):
    """The JSON object that a model is asked to reply with."""

    action: Action
    reason: str = ""


class ModelGuiAgent:
    """The built-in model agent. What changes comes last in its prompt, so a provider's cache can serve the rest."""

    def __init__(self, briefing: Briefing) -> None:
        if briefing.gateway is None:
            raise PlatformError("the model agent was given no gateway")
        self._gateway = briefing.gateway
        vision = bool(briefing.options.get("vision"))
        self._schema = reply_schema(vision=vision)
        self._system = preamble(vision=vision) + briefing.harness.text
        self._task = briefing.instruction
        self._history: list[str] = []
        self._previous: Screen | None = None

    async def decide(self, screen: Screen) -> Decision:
        if screen.error and self._history:
            self._history[-1] += f" Failed: {clip(screen.error, _CLIPPED)}."
        elif screen == self._previous:
            # A weak model otherwise takes its own last step for an example, and repeats it.
            self._history[-1] += " The screen did not change."
        self._previous = replace(screen, error="")
        text, finish = await self._ask(self._prompt(screen), screen.png)
        try:
            answer = parse_reply(text, _Answer)
        except ValueError as error:
            problem = _UNUSABLE.get(finish) or f"your reply was not one JSON object with a valid action ({error})"
            self._remember(screen, f"replied {json.dumps(clip(text, _CLIPPED), ensure_ascii=False)}.")
            return Decision(None, text[:20_000], clip(problem, _CLIPPED))
        control = screen.control(getattr(answer.action, "control", 0))
        target = f" on {control.role} {control.name}" if control else ""
        target += f" in: {control.context}" if control and control.context else ""
        action = clip(msgspec.json.encode(answer.action).decode(), 2 * _CLIPPED)
        self._remember(screen, f"{action}{target}. Reason: {clip(answer.reason, _CLIPPED)}")
        return Decision(answer.action, answer.reason)

    def _remember(self, screen: Screen, what: str) -> None:
        place = screen.title or screen.url
        self._history.append(f"{len(self._history) + 1}. {f'At {place}: ' if place else ''}{what}")

    def _prompt(self, screen: Screen) -> str:
        now = render(screen)
        if len(now.encode()) > MAX_SCREEN_BYTES:
            fits = len(now.encode()[:MAX_SCREEN_BYTES].decode(errors="ignore"))
            now = clip(now, fits) + "\n(The rest is cut off; scroll down to see it.)"
        steps = "\n".join(self._history[-REMEMBERED_STEPS:]) or "(none)"
        return f"Task: {self._task}\n\nYour steps so far:\n{steps}\n\nThe screen now:\n{now}"

    async def _ask(self, prompt: str, png: bytes) -> tuple[str, str]:
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(png).decode()}"}}
        content = [picture, {"type": "text", "text": prompt}] if png else prompt
        request = {
            "messages": [{"role": "system", "content": self._system}, {"role": "user", "content": content}],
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
        return choice["message"]["content"], choice["finish_reason"]


@cache
def _client() -> httpx.AsyncClient:
    """One for the worker. The gateway enforces the deadlines, and it is plain HTTP on this machine."""
    return httpx.AsyncClient(trust_env=False, verify=False, timeout=None, limits=httpx.Limits(max_connections=None))
