"""The old home of a name that is now in `runner/budget.py`."""

from readproof.orchestrator.runner.budget import EXPLORING_SHARE

__all__ = ["EXPLORING_SHARE"]
