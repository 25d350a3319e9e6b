"""Planning runs and scheduling them on workers. The names below are readproof's Python API."""

from readproof.common.errors import InputError, PlatformError, ReadproofError
from readproof.orchestrator.config.experiment import Experiment, load_experiment
from readproof.orchestrator.runner.run import RunResult, run
from readproof.orchestrator.runner.schedule import Progress
from readproof.orchestrator.search.output.folder import SearchSummary
from readproof.orchestrator.search.searcher import SearchProgress, run_search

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
