"""A script that is known to do each of MockMed's tasks."""

from readproof.workers.agents.replay import Script, ScriptStep

_OPEN = (ScriptStep(click="Open chart", within=("{name}", "{dob}")),)
_FILL = (
    ScriptStep(click="New encounter"),
    ScriptStep(click="{type}", role="radio"),
    ScriptStep(type="{note}", into="Note"),
)
_SAVE = (ScriptStep(click="Save encounter"),)
_BACK = (ScriptStep(click="Back to chart"),)
_CONFIRM = (ScriptStep(see="{note}"),)

_UNUSUAL: dict[str, Script] = {"timeout": _OPEN + _FILL + _SAVE + _BACK + _CONFIRM, "missing": ()}


def solution(variant: str) -> Script:
    return _UNUSUAL.get(variant, _OPEN + _FILL + _SAVE + _CONFIRM)
