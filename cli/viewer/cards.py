"""What is said of a run wherever it is named: its experiment, its state, and its headline figures."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from readproof.cli.text.failures import run_terms
from readproof.cli.text.outcomes import agent_words
from readproof.cli.viewer.shelf import JournalIndex, Stamp, stamp
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import LedgerHeader, read_ledger
from readproof.journal.lock import is_being_written
from readproof.journal.meta import Meta, read_meta
from readproof.journal.outcomes import Outcome
from readproof.journal.reader import FullRow, Run, read_run
from readproof.mockmed.tasks import MockMed
from readproof.scorer.analysis.outcomes import OutcomeView, outcome_view


@dataclass(frozen=True)
class Label:
    """All that `meta.json` alone can tell."""

    name: str
    experiment: str
    corpus: str
    started: datetime
    meta: Meta | None

    @property
    def agent(self) -> str:
        return agent_words(self.meta.settings.agent) if self.meta else ""


@dataclass(frozen=True)
class Figures:
    view: OutcomeView
    terms: LedgerHeader | None
    not_run: int
    errors: int
    knows_outcomes: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Card:
    label: Label
    figures: Figures
    live: bool

    @property
    def state(self) -> str:
        if self.live:
            return "running"
        if Outcome.BUDGET_STOP in self.figures.view.all.outcomes:
            return "stopped at the cap"
        return "unfinished" if self.figures.not_run else "errors left" if self.figures.errors else "finished"


def experiment_name(file: str | None, tasks: tuple[str, ...]) -> str:
    """Rates over other tasks make no trend, so the tasks are part of it."""
    whole = next((family for family, own in MockMed().families().items() if set(own) == set(tasks) and not file), None)
    which = f"the {whole} family" if whole else ", ".join(tasks)
    return f"{os.path.normpath(file) if file else 'MockMed'}: {which}"


def read_label(name: str, folder: RunFolder) -> Label:
    written, meta = read_json(folder.meta, dict[str, Any]), read_meta(folder)
    started = datetime.fromtimestamp(folder.meta.stat().st_mtime, UTC)
    with suppress(ValueError, OverflowError):
        started = datetime.fromisoformat(str(written.get("created_at"))).astimezone(UTC)
    corpus = str(written.get("corpus_version", ""))
    experiment = experiment_name(meta.experiment, meta.settings.tasks) if meta else f"Corpus {corpus or 'unnamed'}"
    return Label(name, experiment, corpus, started, meta)


def read_card(name: str, path: Path) -> Card:
    live = is_being_written(path)
    return Card(read_label(name, RunFolder(path)), _figures(path, stamp(path)), live)


def find_run(shelf: JournalIndex, name: str) -> Path:
    path = shelf.folder(name, "meta.json")
    if (meta := read_meta(RunFolder(path))) and meta.search:
        # Its cap is in that search's ledger.
        shelf.confine(path.parent / meta.search / file for file in ("search.json", "ledger.jsonl"))
        shelf.confine(path.parent.parent / file for file in ("ledger.jsonl",) if "/" in name)
    return path


def full_run(path: Path) -> Run[FullRow]:
    return _read(path, stamp(path))[0]


@lru_cache(maxsize=4)
def _read(path: Path, version: Stamp) -> tuple[Run[FullRow], tuple[str, ...]]:
    warnings: list[str] = []
    run = read_run(RunFolder(path), FullRow, warnings.append)
    return run, tuple(warning for warning in warnings if "is unfinished" not in warning)


@lru_cache(maxsize=4096)
def _figures(path: Path, version: Stamp) -> Figures:
    run, warnings = _read(path, version)
    books = read_ledger(run.folder.ledger) if run.ours and run.folder.ledger.exists() else None
    return Figures(
        view=outcome_view(run, books),
        terms=books.terms if books else run_terms(run),
        not_run=run.not_run,
        errors=sum(row.status == "ERROR" for row in run.cases.values()),
        knows_outcomes=bool(run.ours) or any(row.known_outcome for row in run.cases.values()),
        warnings=warnings,
    )
