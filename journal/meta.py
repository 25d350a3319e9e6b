"""`meta.json`: everything that determines a run's results. It is written once."""

from typing import Any, Literal

from msgspec import Struct

from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder

FORMAT = 1

Split = Literal["all", "training", "held-out"]
SurfaceName = Literal["dom", "pixels", "desktop", "rdp"]
DESKTOP_SURFACES = ("desktop", "rdp")


class AgentSettings(Struct, frozen=True, omit_defaults=True):
    """`options` are settings, by their names in the experiment. `digest` is of the user's code or scripts."""

    name: str
    options: dict[str, Any] = {}
    digest: str | None = None


class Limits(Struct, frozen=True):
    max_steps: int
    max_seconds: float


class Settings(Struct, frozen=True):
    """A run resumes only under equal settings. A new field needs a default that means what was done before.

    `repeats` is the number of cases of a task, unless `counts` has another for it.
    """

    tasks: tuple[str, ...]
    seed: int
    repeats: int
    app: str
    harness: str
    agent: AgentSettings
    limits: Limits
    counts: dict[str, int] = {}
    rows: Split = "all"
    regraded_from: str | None = None
    surface: SurfaceName = "dom"

    def cases_of(self, task: str) -> int:
        return self.counts.get(task, self.repeats)


class Target(Struct, frozen=True):
    """What was under test: the start of the harness's digest, and the name or folder it was given by."""

    commit: str
    harness: str


class Meta(Struct, frozen=True):
    readproof_format: int
    readproof_version: str
    run_id: str
    created_at: str
    corpus_version: str
    cases: int
    target: Target
    settings: Settings
    rewards: dict[str, float | None]
    send_unscrubbed: str | None = None
    # The file that describes the app, as it was named on the command line.
    experiment: str | None = None
    # The search that this run is part of, which has the ledger.
    search: str | None = None
    agent_folder: str | None = None


class _Version(Struct, frozen=True):
    readproof_format: int | None = None


def read_meta(folder: RunFolder) -> Meta | None:
    """None for a run that another tool wrote."""
    version = read_json(folder.meta, _Version).readproof_format
    check_format(folder, version)
    return None if version is None else read_json(folder.meta, Meta)


def check_format(folder: RunFolder, version: object) -> None:
    if version is not None and version != FORMAT:
        raise InputError(f"{folder.meta} has format {version}, and this readproof knows {FORMAT}: upgrade it")
