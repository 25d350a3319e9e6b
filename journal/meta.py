"""`meta.json`: everything that determines a run's results. It is written once."""

from typing import Any, Literal

from msgspec import Struct, field

from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder
from readproof.journal.outcomes import SCORES

FORMAT = 1

Split = Literal["all", "training", "held-out"]
SurfaceName = Literal["dom", "pixels", "desktop", "rdp"]
DESKTOP_SURFACES = ("desktop", "rdp")


class AgentSettings(Struct, frozen=True, omit_defaults=True):
    """The agent of a run: its name, its settings as the experiment names them, and a digest of the user's code."""

    name: str
    options: dict[str, Any] = {}
    digest: str | None = None


class Limits(Struct, frozen=True, omit_defaults=True):
    """The most steps and seconds that one rollout may take."""

    max_steps: int
    max_seconds: float
    # The time allowed between two steps. Only an episode that Python drives has it.
    max_think_seconds: float | None = None


class Settings(Struct, frozen=True):
    """The settings that determine a run's results. A run resumes only under equal settings.

    A new field needs a default that means what was done before.
    """

    tasks: tuple[str, ...]
    seed: int
    repeats: int
    app: str
    harness: str
    agent: AgentSettings
    limits: Limits
    # The number of cases of each task for which it is not `repeats`.
    counts: dict[str, int] = {}
    rows: Split = "all"
    regraded_from: str | None = None
    surface: SurfaceName = "dom"
    # The keys of `[browser]` that are not at their defaults.
    browser: dict[str, Any] = {}

    def cases_of(self, task: str) -> int:
        return self.counts.get(task, self.repeats)


class Target(Struct, frozen=True):
    """The harness that a run measured: the start of its digest, and the name or folder it was given by."""

    commit: str
    harness: str


class Meta(Struct, frozen=True):
    """The contents of `meta.json`."""

    readproof_format: int
    readproof_version: str
    run_id: str
    created_at: str
    corpus_version: str
    cases: int
    target: Target
    settings: Settings
    rewards: dict[str, float | None]
    # Release 0.1.0 recorded none, and the scores of its verdicts are derived with today's.
    scores: dict[str, float | None] = field(default_factory=SCORES.copy)
    send_unscrubbed: str | None = None
    # The file that describes the app, as it was named on the command line.
    experiment: str | None = None
    # The search that this run is part of, which has the ledger.
    search: str | None = None
    agent_folder: str | None = None


def read_raw_meta(folder: RunFolder) -> dict[str, Any]:
    """The `meta.json` of any tool, unless it is in a later format of ours."""
    meta = read_json(folder.meta, dict[str, Any])
    if (version := meta.get("readproof_format")) not in (None, FORMAT):
        raise InputError(f"{folder.meta} has format {version}, and this readproof knows {FORMAT}: upgrade it")
    return meta


def read_meta(folder: RunFolder) -> Meta | None:
    """None for a run that another tool wrote."""
    return None if read_raw_meta(folder).get("readproof_format") is None else read_json(folder.meta, Meta)
