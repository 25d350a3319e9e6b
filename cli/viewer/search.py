"""A search as the pages show it, finished or not."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from statistics import fmean

from readproof.cli.viewer.runs import JournalIndex, RunLabel, experiment_name, read_label
from readproof.common.files import MIB, read_json, read_text
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import LedgerTotals, read_ledger
from readproof.journal.lock import is_being_written
from readproof.journal.verdict import read_verdicts
from readproof.orchestrator.search.output.folder import CandidateSummary, SearchFolder, SearchSetup, SearchSummary


@dataclass(frozen=True)
class SearchCard:
    """A search as the pages introduce it. A live one has no `summary`: that on disk would be from before its resume."""

    label: RunLabel
    folder: SearchFolder
    setup: SearchSetup
    summary: SearchSummary | None
    ledger: LedgerTotals
    live: bool

    @property
    def state(self) -> str:
        if self.live:
            return "running"
        if self.summary is None or not self.summary.results:
            return "unfinished"
        return "adopted" if self.summary.adopted else "no improvement"


@dataclass(frozen=True)
class RewardPoint:
    """A point of the score chart: a harness's mean score after one of its batches, and what was used by then."""

    run: str
    digest: str
    held_out: bool
    rollouts: int
    spent: Decimal
    score: float
    scored: int


def read_search_card(index: JournalIndex, name: str) -> SearchCard:
    folder = SearchFolder(index.folder(name, "search.json"))
    live, setup = is_being_written(folder.path), read_json(folder.setup, SearchSetup)
    summary = read_json(folder.summary, SearchSummary) if folder.summary.exists() and not live else None
    # The name of its experiment file is in its runs.
    first = next(iter(index.names("meta.json", f"{name}/runs")), None)
    meta = read_label(name, RunFolder(index.folder(first, "meta.json"))).meta if first else None
    experiment = experiment_name(meta.experiment if meta else None, tuple(map(str, setup.settings.get("tasks", ()))))
    label = RunLabel(name, experiment, "", datetime.fromtimestamp(folder.setup.stat().st_mtime, UTC), meta)
    return SearchCard(label, folder, setup, summary, read_ledger(folder.ledger), live)


def read_diffs(index: JournalIndex, card: SearchCard) -> list[str]:
    paths = [*card.folder.path.glob("best.diff"), *sorted(card.folder.path.glob("best/*.diff"))]
    index.confine(paths)
    return [text for path in paths if (text := read_text(path, 64 * MIB))] if card.summary else []


def read_points(index: JournalIndex, card: SearchCard) -> list[RewardPoint]:
    name = card.label.name
    held_out = [run for run in index.names("meta.json") if run.startswith(f"{name}-")]
    batches = []
    for run in (*index.names("meta.json", f"{name}/runs"), *held_out):
        folder = RunFolder(index.folder(run, "meta.json"))
        meta = read_label(run, folder).meta
        if meta and meta.search == name and (verdicts := [v for v in read_verdicts(folder) if v.attempt]):
            batches.append((verdicts[-1].recorded_at, run, meta, verdicts))
    moments = sorted(verdict.recorded_at for *_, verdicts in batches for verdict in verdicts)
    counts = {moment: count for count, moment in enumerate(moments, 1)}
    scores: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
    points = []
    for moment, run, meta, verdicts in sorted(batches, key=lambda batch: batch[:2]):
        key = (meta.target.commit, run in held_out)
        scores[key] += [verdict.score for verdict in verdicts if verdict.score is not None]
        if so_far := scores[key]:
            spent = card.ledger.spent_by_end_of.get(meta.run_id, Decimal(0))
            points.append(RewardPoint(run, *key, counts[moment], spent, fmean(so_far), len(so_far)))
    return points


def generations(candidates: list[CandidateSummary]) -> list[list[CandidateSummary]]:
    """Each candidate one place after the latest of its parents."""
    depths: dict[str, int] = {}
    columns: defaultdict[int, list[CandidateSummary]] = defaultdict(list)
    for candidate in candidates:
        depths[candidate.label] = 1 + max((depths.get(parent, -1) for parent in candidate.parents), default=-1)
        columns[depths[candidate.label]].append(candidate)
    return [columns[depth] for depth in sorted(columns)]
