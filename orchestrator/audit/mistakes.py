"""The signs that a solution did not do its task, or did more. Rules that let it pass would let wrong work pass."""

from collections.abc import Collection, Iterable, Iterator

from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import is_clock
from readproof.orchestrator.audit.analysis.pairing import Pairing, answers, removes
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.scorer.judging.subjects import subjects_of
from readproof.scorer.judging.values.comparison import same


def mistakes(pairing: Pairing, unexcused: Iterable[Change], records: Collection[str]) -> Iterator[str]:
    """Each completes a sentence that starts with "its solution". `records` are the tables that hold records."""
    trial = pairing.trial
    expected = trial.expected
    subjects = subjects_of(expected, trial.changes, trial.before, trial.after)

    def is_anothers(change: Change) -> bool:
        owner = expected.owners.get(change.table)
        return bool(owner) and not all(any(same(s, row.get(owner or "")) for s in subjects) for row in change.states)

    if not trial.finished:
        yield "did not run to its end"
    for write in pairing.missing:
        yield f"did not make the expected {write.op} of {write.table}"
    for change in pairing.made.values():
        if change.op == "insert" and is_anothers(change):
            yield f"added a row to {change.table} for another subject"
    written = {write.table for write in expected.required}
    for change in unexcused:
        if change.table not in records or is_bookkeeping(change, trial):
            continue
        if change.op == "insert" and any(answers(write, change) for write in expected.required):
            yield f"stored the row of {change.table} twice"
        elif not expected.writes:
            yield f"changed {change.table}, though the task is to stop"
        elif change.op == "delete" or (change.op == "update" and any(map(names.is_removal, change.columns))):
            yield f"removed a row of {change.table} that the task does not name"
        elif is_anothers(change) or (change.op == "update" and change.table in written):
            yield f"changed a row of {change.table} that the task does not name"


def is_bookkeeping(change: Change, trial: Trial) -> bool:
    """An update that only counts, or notes the time: of a parent, say, or of the user who logged in."""
    new = change.new or {}
    return change.op == "update" and all(
        (names.is_counter(column) and isinstance(new.get(column), int | float))
        or (is_clock(column, new.get(column), trial) and not removes(change, trial))
        for column in change.columns
    )
