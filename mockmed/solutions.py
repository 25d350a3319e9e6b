"""A script that is known to do each of MockMed's tasks."""

from readproof.workers.agents.replay import Script, ScriptStep

_OPEN = (ScriptStep(click="Open chart", within=("{name}", "{dob}")),)
_FILL = (
    ScriptStep(click="New encounter"),
    ScriptStep(click="{type}"),
    ScriptStep(type="{note}", into="Note"),
)
_SAVE = (ScriptStep(click="Save encounter"),)
_BACK = (ScriptStep(click="Back to chart"),)
_CONFIRM = (ScriptStep(see="{note}"),)

_RECORD = _OPEN + _FILL + _SAVE

_UNUSUAL: dict[str, Script] = {
    "timeout": _RECORD + _BACK + _CONFIRM,
    "missing": (),
    "slow": _RECORD + _BACK + _CONFIRM,
    "lost": _RECORD + _FILL + _SAVE + _CONFIRM,
    "expired": (*_RECORD, ScriptStep(click="Sign in again"), *_RECORD, *_CONFIRM),
    "already": _OPEN + _CONFIRM,
    "paged": (ScriptStep(type="{name}", into="Name"), ScriptStep(click="Search"), *_RECORD, *_CONFIRM),
}


def solution(variant: str, release: str) -> Script | None:
    if release == "menu":
        return (
            *_OPEN,
            *_FILL,
            *(ScriptStep(click=item) for item in ("Actions", "Finish", "Save and close")),
            *_CONFIRM,
        )
    return None if release == "broken" else _UNUSUAL.get(variant, _RECORD + _CONFIRM)
