"""Planning runs and scheduling them on workers. The names below are readproof's Python API."""

from readproof.orchestrator.experiment import Experiment, load_experiment
from readproof.orchestrator.progress import Progress
from readproof.orchestrator.runner import RunResult, run
from readproof.orchestrator.search.folder import SearchSummary
from readproof.orchestrator.search.searcher import SearchProgress, run_search
from readproof.scorer.errors import InputError, PlatformError, ReadproofError

__all__ = [
    "Experiment",
    "InputError",
    "PlatformError",
    "Progress",
    "ReadproofError",
    "RunResult",
    "SearchProgress",
    "SearchSummary",
    "load_experiment",
    "run",
    "run_search",
]
