"""The search for a patch: a best-first search, in which each patch's last screen supplies the next steps to try."""

from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial

from readproof.common.concurrency import gather
from readproof.journal.screen import Control, Screen
from readproof.orchestrator.repair.moves import BrokenStep, aims_at, label_of, moves
from readproof.orchestrator.repair.runner import PatchTester, patched, retrace
from readproof.orchestrator.runner.results import RolloutResult
from readproof.workers.agents.replay import Script, ScriptStep, can_do, filled

# So many patches are tried side by side. It is fixed, so that the result does not depend on the machine.
PARALLEL_PATCHES = 6


@dataclass(frozen=True, order=True)
class _Node:
    """A node of the search: a patch that waits to be tried. The lowest cost goes first."""

    cost: float
    patch: Script = field(compare=False)
    before: Screen | None = field(default=None, compare=False)  # The screen that its last step is taken on.
    final: bool = field(default=False, compare=False)  # It ends with the halted step itself, and is not extended.


async def find_patch(tester: PatchTester, most_steps: int) -> Script | None:
    """None if no patch passes. The first one tried is no step at all, since a vendor can also take a step away."""
    broken, waiting, seen = tester.broken, [_Node(0, ())], set[Screen]()
    while waiting:
        waiting.sort()
        nodes, waiting = waiting[:PARALLEL_PATCHES], waiting[PARALLEL_PATCHES:]
        results = await gather(partial(tester.attempt, node.patch) for node in nodes)
        right = [node.patch for node, result in zip(nodes, results, strict=True) if result.right]
        if broken.step.see is not None:
            # Read-back cannot say what a check was for, so none is dropped.
            if () in right:
                return None
            right = [patch for patch in right if patch[-1] == broken.step]
        for patch in sorted(right, key=len):
            if await tester.confirm(patch):
                return patch
        for node, result in zip(nodes, results, strict=True):
            screen = None if node.final else _screen_after(node.patch, broken, result)
            if screen and screen not in seen:
                seen.add(screen)
                waiting += await _extend(node, screen, tester, most_steps)
    return None


def _screen_after(patch: Script, broken: BrokenStep, result: RolloutResult) -> Screen | None:
    """None if the script did not get past the patch, or had harmed the store by then."""
    numbers, halted_at = retrace(patched(broken.script, broken.index, patch), broken.parameters, result)
    last = broken.index + len(patch)
    if halted_at is not None and halted_at <= last:
        return None
    after = max((place for place, number in enumerate(numbers, 1) if 0 < number <= last), default=0)
    # The last recorded step is the report or the halt.
    if after >= len(numbers) or (result.harmful and not any(numbers[after:-1])):
        return None
    return result.steps[after].screen


async def _extend(node: _Node, screen: Screen, tester: PatchTester, most_steps: int) -> list[_Node]:
    nodes, halted, parameters = [], tester.broken.step, tester.broken.parameters
    if node.patch and can_do(filled((halted,), parameters, "a step")[0], screen):
        nodes.append(_Node(node.cost, (*node.patch, halted), final=True))
    if len(node.patch) == most_steps:
        return nodes
    old_target = aims_at(halted, screen, parameters)
    options = {step: control for step, control in moves(screen, halted, parameters) if control != old_target}
    chosen = await tester.choose(node.patch, screen, list(options)) if options else []
    if chosen is None:
        costs = {step: _cost(control, screen, node.before, halted) for step, control in options.items()}
    else:
        costs = {step: 1 + rank / 2 for rank, step in enumerate(chosen)}
    return nodes + [_Node(node.cost + cost, (*node.patch, step), screen) for step, cost in costs.items()]


def _cost(control: Control, screen: Screen, before: Screen | None, halted: ScriptStep) -> float:
    """Lowest for a control that is named like the lost one, and that the last step brought up on the same page."""
    cost = 2 - SequenceMatcher(None, control.name.lower(), label_of(halted).lower()).ratio()
    if before and any(control.name == other.name for other in before.controls):
        cost += 2
    if before and (before.url, before.title) != (screen.url, screen.title):
        cost += 1
    return cost
