"""A worker, which runs rollouts. The names below are what an agent written in Python needs."""

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import (
    Back,
    Click,
    Done,
    DoubleClick,
    Download,
    Drag,
    Hover,
    Point,
    Press,
    Reload,
    RightClick,
    Scroll,
    Select,
    Type,
    Upload,
    Wait,
)
from readproof.workers.agents.base import Briefing, Decision

__all__ = [
    "Back", "Briefing", "Click", "Control", "Decision", "Done", "DoubleClick", "Download", "Drag", "Hover", "Point",
    "Press", "Reload", "RightClick", "Screen", "Scroll", "Select", "Type", "Upload", "Wait",
]  # fmt: skip
