"""Finding the runs under the journal folder, without ever leaving it, and reading their headline figures."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from readproof.cli.text.failures import ledger_header
from readproof.cli.text.outcomes import agent_words
from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import LedgerHeader, read_ledger
from readproof.journal.lock import is_being_written
from readproof.journal.meta import Meta, read_meta
from readproof.journal.outcomes import Outcome
from readproof.journal.reader import FullRow, Run, read_run
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.scorer.analysis.outcomes import OutcomeView, outcome_view

Stamp = tuple[tuple[str, int, int], ...]


class NotFound(InputError):
    """The error for a page whose run, search or case does not exist."""


@dataclass(frozen=True)
class JournalIndex:
    """The runs and searches under a journal folder, by name: a folder's, or `SEARCH/runs/NAME` for a search's run."""

    root: Path

    def names(self, marker: str, under: str = "") -> list[str]:
        """Those of the folders that hold a file called `marker`."""
        folder = self.root / under
        if not self.holds(folder) or not folder.is_dir():
            return []
        found = (path for path in folder.iterdir() if os.path.lexists(path / marker))
        return sorted(path.relative_to(self.root).as_posix() for path in found)

    def folder(self, name: str, marker: str) -> Path:
        parts = name.split("/")
        plain = (len(parts) == 1 or (len(parts) == 3 and parts[1] == "runs")) and not {"", ".", ".."} & set(parts)
        path = self.root / name
        if not plain or "\0" in name or not os.path.lexists(path / marker):
            raise NotFound(f"There is no {'search' if marker == 'search.json' else 'run'} {name!r} in {self.root}.")
        self.confine([path])
        self.confine(path.iterdir())
        return path

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def confine(self, paths: Iterable[Path]) -> None:
        """A journal can come from someone else, with links in it."""
        for path in paths:
            if not self.holds(path):
                raise InputError(f"{path} is a link that leads out of the journal folder, so it is not read")

    def confine_all(self, folder: Path) -> None:
        self.confine(filter(Path.is_symlink, folder.rglob("*")))


def stamp(folder: Path) -> Stamp:
    """Changes whenever a file directly in the folder does."""
    with os.scandir(folder) as entries:
        files = (entry for entry in entries if entry.name.endswith((".json", ".jsonl")))
        return tuple(sorted((file.name, (seen := file.stat()).st_size, seen.st_ctime_ns) for file in files))


@dataclass(frozen=True)
class RunLabel:
    """What identifies a run in a list. It is read from `meta.json` alone, and `meta` is None for another tool's run."""

    name: str
    experiment: str
    corpus: str
    started: datetime
    meta: Meta | None

    @property
    def agent(self) -> str:
        return agent_words(self.meta.settings.agent) if self.meta else ""


@dataclass(frozen=True)
class RunCard:
    """A run as every page introduces it: its label, its headline figures, and whether it is still being written."""

    label: RunLabel
    view: OutcomeView
    header: LedgerHeader | None
    not_run: int
    errors: int
    knows_outcomes: bool
    warnings: tuple[str, ...]
    live: bool = False

    @property
    def state(self) -> str:
        if self.live:
            return "running"
        if Outcome.BUDGET_STOP in self.view.all.outcomes:
            return "stopped at the cap"
        return "unfinished" if self.not_run else "errors left" if self.errors else "finished"


def experiment_name(file: str | None, tasks: tuple[str, ...]) -> str:
    """The heading of a group of runs. It includes the tasks, since rates over different tasks make no trend."""
    families = {} if file else DEFAULT.families()
    whole = next((family for family, members in families.items() if set(members) == set(tasks)), None)
    which = f"the {whole} family" if whole else ", ".join(tasks)
    return f"{os.path.normpath(file) if file else DEFAULT.title}: {which}"


def read_label(name: str, folder: RunFolder) -> RunLabel:
    written, meta = read_json(folder.meta, dict[str, Any]), read_meta(folder)
    started = datetime.fromtimestamp(folder.meta.stat().st_mtime, UTC)
    with suppress(ValueError, OverflowError):
        started = datetime.fromisoformat(str(written.get("created_at"))).astimezone(UTC)
    corpus = str(written.get("corpus_version", ""))
    experiment = experiment_name(meta.experiment, meta.settings.tasks) if meta else f"Corpus {corpus or 'unnamed'}"
    return RunLabel(name, experiment, corpus, started, meta)


def read_card(name: str, path: Path) -> RunCard:
    live = is_being_written(path)
    return replace(_card(name, path, stamp(path)), live=live)


def find_run(index: JournalIndex, name: str) -> Path:
    path = index.folder(name, "meta.json")
    if (meta := read_meta(RunFolder(path))) and meta.search:
        # Its cap is in that search's ledger.
        index.confine(path.parent / meta.search / file for file in ("search.json", "ledger.jsonl"))
        index.confine(path.parent.parent / file for file in ("ledger.jsonl",) if "/" in name)
    return path


def full_run(path: Path) -> Run[FullRow]:
    return _read(path, stamp(path))[0]


@lru_cache(maxsize=4)
def _read(path: Path, version: Stamp) -> tuple[Run[FullRow], tuple[str, ...]]:
    warnings: list[str] = []
    run = read_run(RunFolder(path), FullRow, warnings.append)
    # An unfinished run's last warning says so, and the pages show that from `not_run`.
    return run, tuple(warnings[:-1] if run.not_run else warnings)


@lru_cache(maxsize=4096)
def _card(name: str, path: Path, version: Stamp) -> RunCard:
    label = read_label(name, RunFolder(path))
    run, warnings = _read(path, version)
    ledger = read_ledger(run.folder.ledger) if run.ours and run.folder.ledger.exists() else None
    return RunCard(
        label=label,
        view=outcome_view(run, ledger),
        header=ledger.header if ledger else ledger_header(run),
        not_run=run.not_run,
        errors=sum(row.status == "ERROR" for row in run.cases.values()),
        knows_outcomes=bool(run.ours) or any(row.known_outcome for row in run.cases.values()),
        warnings=warnings,
    )
