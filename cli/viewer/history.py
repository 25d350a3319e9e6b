"""The front page: the journal's runs, grouped by experiment."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from readproof.cli.viewer.runs import JournalIndex, RunCard, RunLabel, find_run, read_card, read_label
from readproof.cli.viewer.search import SearchCard, read_search_card
from readproof.common.errors import InputError, describe
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder
from readproof.orchestrator.repair.record import Repair, RepairFolder


@dataclass
class ExperimentGroup:
    """The runs and searches of one experiment, oldest first."""

    runs: list[RunCard] = field(default_factory=list)
    searches: list[SearchCard] = field(default_factory=list)


@dataclass(frozen=True)
class History:
    """All that the front page lists. `groups` starts with the experiment that was last worked on."""

    groups: dict[str, ExperimentGroup]
    repairs: dict[str, Repair]
    damaged: dict[str, str]


def read_history(index: JournalIndex) -> History:
    groups: defaultdict[str, ExperimentGroup] = defaultdict(ExperimentGroup)
    repairs = {}
    runs, searches, repair_names = (index.names(marker) for marker in ("meta.json", "search.json", "repair.json"))
    damaged = {name: "its meta.json is missing" for name in index.names("verdicts.jsonl") if name not in runs}
    for name in (*runs, *searches, *repair_names):
        try:
            if name in repair_names:
                repairs[name] = read_json(RepairFolder(index.folder(name, "repair.json")).record, Repair)
            elif name in searches:
                search = read_search_card(index, name)
                groups[search.label.experiment].searches.append(search)
            else:
                card = read_card(name, find_run(index, name))
                groups[card.label.experiment].runs.append(card)
        except (InputError, OSError) as error:
            damaged[name] = describe(error)
    for group in groups.values():
        group.runs.sort(key=lambda card: card.label.started)
        group.searches.sort(key=lambda card: card.label.started)
    latest = {name: max(card.label.started for card in (*g.runs, *g.searches)) for name, g in groups.items()}  # type: ignore[attr-defined]
    newest_first = sorted(groups, key=latest.__getitem__, reverse=True)
    return History({name: groups[name] for name in newest_first}, repairs, damaged)


def other_runs(index: JournalIndex, run: RunLabel) -> list[RunLabel]:
    """The newest first."""
    labels = []
    for name in index.names("meta.json"):
        with suppress(InputError, OSError):
            labels += [read_label(name, RunFolder(index.folder(name, "meta.json")))] if name != run.name else []
    return sorted(labels, key=lambda label: (label.started, label.name), reverse=True)


def earlier_run(others: list[RunLabel], run: RunLabel) -> RunLabel | None:
    """The last before it in its experiment, preferring the same cases, and then the same agent."""
    earlier = [o for o in others if o.experiment == run.experiment and (o.started, o.name) < (run.started, run.name)]
    return max(earlier, key=lambda other: (other.corpus == run.corpus, other.agent == run.agent), default=None)
