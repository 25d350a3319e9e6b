"""Planning runs and scheduling them on workers. The names below are readproof's Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

from readproof.common.errors import InputError, PlatformError, ReadproofError
from readproof.orchestrator.config.experiment import Experiment, load_experiment

__all__ = [
    "Environment", "Episode", "Experiment", "InputError", "PlatformError", "Progress", "ReadproofError", "RunResult",
    "SearchProgress", "SearchSummary", "load_experiment", "open_environment", "run", "run_search",
]  # fmt: skip

if TYPE_CHECKING:
    from readproof.orchestrator.environment.environment import Environment, open_environment
    from readproof.orchestrator.environment.episode import Episode
    from readproof.orchestrator.runner.run import RunResult, run
    from readproof.orchestrator.runner.schedule import Progress
    from readproof.orchestrator.search.context import SearchProgress
    from readproof.orchestrator.search.output.folder import SearchSummary
    from readproof.orchestrator.search.searcher import run_search
else:

    def __getattr__(name):
        """On demand, so that `--help` and `report` can read the settings without loading the runner."""
        if name in __all__:
            for module in (
                "runner.schedule",
                "runner.run",
                "environment.environment",
                "search.context",
                "search.searcher",
            ):
                if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
