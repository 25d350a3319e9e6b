"""A worker, which runs rollouts. The names below are what an agent written in Python needs."""

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import (
    Back,
    Call,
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
from readproof.workers.agents.base import Briefing, Decision, Parameter, Procedure

__all__ = [
    "Back", "Briefing", "Call", "Click", "Control", "Decision", "Done", "DoubleClick", "Download", "Drag", "Hover",
    "Parameter", "Point", "Press", "Procedure", "Reload", "RightClick", "Screen", "Scroll", "Select", "Type",
    "Upload", "Wait",
]  # fmt: skip
