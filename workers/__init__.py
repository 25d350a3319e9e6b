"""One rollout: sandbox, browser, agent. The names below are what an agent written in Python needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from readproof.workers.actions import Back, Click, Done, Point, Press, Scroll, Select, Type, Wait
    from readproof.workers.agents.base import Briefing, Decision
    from readproof.workers.screen import Control, Screen

__all__ = [
    "Back", "Briefing", "Click", "Control", "Decision", "Done", "Point", "Press", "Screen", "Scroll", "Select",
    "Type", "Wait",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """On demand, since the small helper processes in this package start once for every rollout."""
    for module in ("actions", "agents.base", "screen") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(name)
