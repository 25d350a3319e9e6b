"""Sorting a trial's changes into those that its task expects, and the rest."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from readproof.journal.case import Expected, Noise, Scalar, Write
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import is_clock
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.scorer.judging.findings import extra_fields, stray_edits
from readproof.scorer.judging.matching import matches_write, wrong_columns
from readproof.scorer.judging.values.comparison import is_blank


@dataclass(frozen=True)
class Pairing:
    """A trial's changes. Those that answer a write are given by the write's place in `expect`."""

    trial: Trial
    made: dict[int, Change]
    soft_deletes: dict[int, Change]
    others: list[Change]
    missing: list[Write]


def pair(trial: Trial) -> Pairing:
    found = Pairing(trial, {}, {}, list(trial.changes), [])
    for index, write in sorted(enumerate(trial.expected.writes), key=lambda item: item[1].optional):
        if made := next((change for change in found.others if answers(write, change)), None):
            found.made[index] = made
        elif made := next((change for change in found.others if _deletes_softly(write, change, trial)), None):
            found.soft_deletes[index] = made
        else:
            found.missing.extend(() if write.optional else (write,))
            continue
        found.others.remove(made)
    return found


def answers(write: Write, change: Change) -> bool:
    """Whether the change has all that the write names, whatever else it has."""
    return matches_write(change, write) and not wrong_columns(write, change)


def unnamed_columns(write: Write, change: Change, trial: Trial) -> list[str]:
    """The columns that would count against the write if there were no noise."""
    expected = Expected((write,), owners=trial.case.expected.owners)
    return extra_fields(write, change, expected, trial.before, trial.after) + stray_edits(write, change, expected)


def rule_for(change: Change, columns: Iterable[str] = (), where: dict[str, Scalar] | None = None) -> Noise:
    return Noise(glob.escape(change.table), (change.op,), tuple(sorted(columns)), where or {})


def as_written(rule: Noise, written: Iterable[Noise]) -> Noise:
    """The rule of the file from which a case got this one, by filling in parameters and codes."""
    shape = replace(rule, where=dict.fromkeys(rule.where))
    alike = [other for other in written if replace(other, where=dict.fromkeys(other.where)) == shape]
    return max(alike, key=lambda other: (other == rule, "{" in str([*other.where.values()])), default=rule)


def removes(change: Change, trial: Trial) -> bool:
    """Whether an update looks like a soft delete."""
    old, new = change.old or {}, change.new or {}
    return any(
        names.is_removal(column)
        or (is_blank(old.get(column)) and is_clock(column, new.get(column), trial) and not names.is_touch(column))
        for column in change.columns
    )


def _deletes_softly(write: Write, change: Change, trial: Trial) -> bool:
    if write.op != "delete" or not matches_write(change, replace(write, op="update")):
        return False
    states = (value for column in change.columns if isinstance(value := (change.new or {}).get(column), str))
    return removes(change, trial) or any(map(names.is_removal, states))
