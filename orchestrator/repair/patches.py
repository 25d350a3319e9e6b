"""The search for a bridge. It knows rollouts and models only through `PatchTester`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from typing import Protocol

from msgspec import Struct

from readproof.common.concurrency import gather
from readproof.journal.case import Scalar
from readproof.journal.outcomes import HARMFUL
from readproof.journal.screen import Control, Screen
from readproof.orchestrator.config.scripts import filled
from readproof.orchestrator.repair.moves import aims_at, label_of, moves
from readproof.orchestrator.runner.results import RolloutResult
from readproof.workers.agents.replay import Script, ScriptStep, can_do, halted_at, step_number

# Tried side by side. It is fixed, so that the result does not depend on the machine.
WAVE = 6


class BrokenStep(Struct, frozen=True):
    """The script of `task` halts at the step with this `index`."""

    task: str
    script: Script
    index: int
    parameters: Mapping[str, Scalar]

    @property
    def step(self) -> ScriptStep:
        return self.script[self.index]


class PatchTester(Protocol):
    """A bridge takes the place of the halted step. Each method raises `Halted` at a limit."""

    async def attempt(self, bridge: Script) -> RolloutResult:
        """The whole script, on a fresh copy of the case that halted."""

    async def confirm(self, bridge: Script) -> bool:
        """Whether it also passes on other seeds and tasks."""

    async def choose(self, bridge: Script, screen: Screen, steps: Sequence[ScriptStep]) -> list[ScriptStep] | None:
        """Which of the steps are worth trying next, best first. None leaves that to us."""


@dataclass(frozen=True, order=True)
class _Path:
    """`doubt` orders the paths. One that is `whole` ends with the halted step itself, and is not taken further."""

    doubt: float
    bridge: Script = field(compare=False)
    before: Screen | None = field(default=None, compare=False)
    whole: bool = field(default=False, compare=False)


async def find_patch(gap: BrokenStep, most_steps: int, staging: PatchTester) -> Script | None:
    """None if every path was tried. The first is no step at all, since a vendor can also take one away."""
    waiting, seen = [_Path(0, ())], set[Screen]()
    while waiting:
        waiting.sort()
        wave, waiting = waiting[:WAVE], waiting[WAVE:]
        trials = await gather(partial(staging.attempt, path.bridge) for path in wave)
        right = [path.bridge for path, trial in zip(wave, trials, strict=True) if trial.right]
        if gap.step.see is not None:
            # Read-back cannot say what a check was for, so none is dropped.
            if () in right:
                return None
            right = [bridge for bridge in right if bridge[-1] == gap.step]
        for bridge in sorted(right, key=len):
            if await staging.confirm(bridge):
                return bridge
        for path, trial in zip(wave, trials, strict=True):
            screen = None if path.whole else _screen_after(gap.index + len(path.bridge), trial)
            if screen and screen not in seen:
                seen.add(screen)
                waiting += await _onward(path, screen, gap, most_steps, staging)
    return None


def _screen_after(steps: int, trial: RolloutResult) -> Screen | None:
    """None if the script did not get that far, or had spoilt the store by then."""
    if (halt := halted_at(trial.detail)) is not None and halt <= steps:
        return None
    numbers = [step_number(step.reason) for step in trial.steps]
    start = max((place + 1 for place, number in enumerate(numbers) if number and number <= steps), default=0)
    # The last recorded step is the report or the halt.
    if start >= len(numbers) or (trial.outcome in HARMFUL and not any(numbers[start:-1])):
        return None
    return trial.steps[start].screen


async def _onward(path: _Path, screen: Screen, gap: BrokenStep, most_steps: int, staging: PatchTester) -> list[_Path]:
    paths, old_target = [], aims_at(gap.step, screen, gap.parameters)
    if path.bridge and can_do(filled((gap.step,), gap.parameters, "a step")[0], screen):
        paths.append(_Path(path.doubt, (*path.bridge, gap.step), whole=True))
    if len(path.bridge) == most_steps:
        return paths
    options = {step: control for step, control in moves(screen, gap.step, gap.parameters) if control != old_target}
    chosen = await staging.choose(path.bridge, screen, list(options)) if options else []
    if chosen is None:
        doubts = {step: _doubt(control, screen, path.before, gap.step) for step, control in options.items()}
    else:
        doubts = {step: 1 + rank / 2 for rank, step in enumerate(chosen)}
    return paths + [_Path(path.doubt + doubt, (*path.bridge, step), screen) for step, doubt in doubts.items()]


def _doubt(control: Control, screen: Screen, before: Screen | None, halted: ScriptStep) -> float:
    """Least for a control that is named like the lost one, and that the last step brought up on the same page."""
    likeness = SequenceMatcher(None, control.name.lower(), label_of(halted).lower()).ratio()
    was_there = before is not None and any(control.name == other.name for other in before.controls)
    elsewhere = before is not None and (before.url, before.title) != (screen.url, screen.title)
    return 2 - likeness + 2 * was_there + elsewhere
