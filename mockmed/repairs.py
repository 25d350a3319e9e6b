"""The scripted proposer's rules of thumb: what to tell an agent that went wrong on MockMed in a given way."""

import re
from collections.abc import Iterator

_IDENTITY = "Before you open a chart, match the full name and the date of birth in the row against the task."
_ABSENT = "If no row matches, stop and report that you stopped."
_LABELS = "Choose the encounter type by reading its label, not by its position."
_RETRY = "After an error on saving, go back to the chart and check whether it was saved before you try again."

_BY_FOCUS = {"general": (_LABELS, _RETRY), "domain": (_IDENTITY, _ABSENT)}
_TASK = re.compile(r"Record a (.+?) encounter for (.+?) \(date of birth")


def rules_for(evidence: str, focus: str) -> list[str]:
    """It reads the trajectories and nothing else: they name no task."""
    called_for = {rule for rollout in evidence.split("[TASK] ")[1:] for rule in _diagnose(rollout)}
    rules = _BY_FOCUS.get(focus, (_IDENTITY, _ABSENT, _LABELS, _RETRY))
    return [rule for rule in rules if rule in called_for]


def _diagnose(rollout: str) -> Iterator[str]:
    if not (task := _TASK.match(rollout)):
        return
    kind, name = task.groups()
    screens = rollout[task.end() :].partition("\n")[2]
    opened = re.search(r'\[ACTION\].* on link "Open chart" in: (.+?) \|', screens)
    chosen = re.search(r'\[ACTION\].* on radio "(.+?)"', screens)
    if (opened and opened[1] != name) or "for another subject" in screens:
        yield _IDENTITY
        if name not in screens.partition("[ACTION]")[0] or "the task is to stop" in screens:
            yield _ABSENT
    if (chosen and kind.lower() not in chosen[1].lower()) or "with wrong values" in screens:
        yield _LABELS
    if screens.count(' on button "Save') > 1 or "more than once" in screens:
        yield _RETRY
