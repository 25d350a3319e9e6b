"""One rollout: sandbox, browser, agent. The names below are what an agent written in Python needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from readproof.journal.screen import Control, Screen
    from readproof.journal.steps import Back, Click, Done, Point, Press, Scroll, Select, Type, Wait
    from readproof.workers.agents.base import Briefing, Decision

__all__ = [
    "Back", "Briefing", "Click", "Control", "Decision", "Done", "Point", "Press", "Screen", "Scroll", "Select",
    "Type", "Wait",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """On demand, since the small helper processes in this package start once for every rollout."""
    for module in ("journal.steps", "workers.agents.base", "journal.screen") if name in __all__ else ():
        if found := getattr(import_module(f"readproof.{module}"), name, None):
            return found
    raise AttributeError(name)
