"""A Gymnasium environment over our episodes. Its observations and actions are text, and its reward is the score."""

import io
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import msgspec
from anyio.from_thread import BlockingPortal, start_blocking_portal

from readproof.common.errors import InputError
from readproof.journal.screen import render
from readproof.journal.steps import Action
from readproof.journal.verdict import Verdict
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.environment.environment import Environment, open_environment
from readproof.orchestrator.environment.episode import Episode
from readproof.orchestrator.environment.plan import plan_environment
from readproof.workers.agents.base import Decision

try:
    import gymnasium
    import numpy as np
    from gymnasium.envs.registration import EnvSpec
except ImportError:
    raise InputError("the Gymnasium adapter needs Gymnasium: pip install 'readproof[gym]'") from None

__all__ = ["GuiEnv", "make"]

Observation = dict[str, Any]


class AnyText(gymnasium.spaces.Text):
    """The space of all texts. Gymnasium's own holds only the characters that are listed, and a screen can hold any."""

    def __init__(self) -> None:
        # The length is that of samples.
        super().__init__(max_length=64, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class GuiEnv(gymnasium.Env[Observation, Any]):
    """One episode after another, all written to one run. Its workers start at the first `reset`."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment = checked(experiment)
        plan = plan_environment(experiment)
        self._tasks = plan.meta.settings.tasks
        self._resources = ExitStack()
        self._session: tuple[BlockingPortal, Environment] | None = None
        # So that a program which never closes it still has its last episode read back.
        weakref.finalize(self, self._resources.close)
        self.episode: Episode | None = None
        self.run_id: str | None = None
        self.action_space = AnyText()
        parts: dict[str, gymnasium.Space[Any]] = {"instruction": AnyText(), "screen": AnyText()}
        if experiment.vision:
            parts["screenshot"] = gymnasium.spaces.Box(0, 255, (*reversed(plan.suite.browser.viewport), 3), np.uint8)
        self.observation_space = gymnasium.spaces.Dict(parts)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`seed` is also the case's. The option `task` names its task, and what is not given is drawn at random."""
        super().reset(seed=seed)
        if unknown := set(options or {}) - {"task"}:
            raise InputError(f"unknown option {unknown.pop()!r}; the only one is task")
        task = (options or {}).get("task") or self._tasks[self.np_random.integers(len(self._tasks))]
        portal, environment = self._session = self._session or self._open()
        if self.episode:
            portal.call(self.episode.finish)
        self.episode = portal.call(environment.reset, task, self.np_random.integers(2**31) if seed is None else seed)
        return self._observation(self.episode), _info(self.episode)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """A rollout with no score is truncated with a reward of 0, and its info has a `score` of None."""
        if self._session is None or (episode := self.episode) is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._session[0].call(episode.step, _decision(action))
        verdict = episode.verdict
        score = verdict.score if verdict else None
        terminated = verdict is not None and score is not None and verdict.ended == "reported"
        truncated = verdict is not None and not terminated
        return self._observation(episode), score or 0.0, terminated, truncated, _info(episode, verdict)

    def close(self) -> None:
        self._session = self.episode = None
        self._resources.close()

    def _open(self) -> tuple[BlockingPortal, Environment]:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            environment = stack.enter_context(portal.wrap_async_context_manager(open_environment(self._experiment)))
            self._resources.push(stack.pop_all())
        self.run_id = environment.run_id
        return portal, environment

    def _observation(self, episode: Episode) -> Observation:
        observation: Observation = {"instruction": episode.instruction, "screen": render(episode.screen)}
        if self._experiment.vision:
            from PIL import Image

            observation["screenshot"] = np.array(Image.open(io.BytesIO(episode.screen.png)).convert("RGB"))
        return observation


def make(experiment: Experiment) -> GuiEnv:
    """Raises `InputError` for an experiment that cannot be run."""
    environment = GuiEnv(experiment)
    environment.spec = EnvSpec("readproof/Gui-v0", f"{__name__}:GuiEnv", kwargs={"experiment": experiment})
    return environment


def _decision(action: Any) -> Any:
    """A policy's text that is no action costs a step, as it does for our model agent."""
    if not isinstance(action, str | Mapping):
        return action
    try:
        if isinstance(action, str):
            return msgspec.json.decode(action.encode(errors="replace"), type=Action)
        return msgspec.convert(dict(action), Action)
    except (msgspec.DecodeError, RecursionError) as error:
        return Decision(None, str(action)[:1000], f'that is not an action such as {{"do": "back"}}: {error}')


def _info(episode: Episode, verdict: Verdict | None = None) -> dict[str, Any]:
    """Only what is the same for the same seed and actions, as Gymnasium requires."""
    info: dict[str, Any] = {"task": episode.task, "seed": episode.seed}
    return info | ({"outcome": verdict.outcome.value, "score": verdict.score} if verdict else {})
