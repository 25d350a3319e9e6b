"""A worker, which runs rollouts. The names below are what an agent written in Python needs."""

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Back, Click, Done, Point, Press, Reload, Scroll, Select, Type, Wait
from readproof.workers.agents.base import Briefing, Decision

__all__ = [
    "Back", "Briefing", "Click", "Control", "Decision", "Done", "Point", "Press", "Reload", "Screen", "Scroll",
    "Select", "Type", "Wait",
]  # fmt: skip
