"""Which changes do not count: declared noise, and values that were only saved again in another spelling."""

from msgspec.structs import replace

from readproof.journal.case import Expected, Noise, Write
from readproof.journal.snapshot import Change, Row
from readproof.scorer.judging.matching import is_asked_for, matches_write, wrong_columns
from readproof.scorer.judging.values.comparison import is_blank, is_zero, respelled, retyped, same


def is_noise(change: Change, expected: Expected) -> bool:
    # A rule that is too wide must not hide the very write that the task asks for.
    if expected.ignores(change.table, change.op):
        return not any(matches_write(change, write) for write in expected.required)
    if ignores(change, expected):
        return not any(_fulfils(change, write, expected) for write in expected.required)
    if change.op != "update":
        return False
    if any(matches_write(change, write) and write.columns & change.columns for write in expected.writes):
        return False
    return edited_columns(change, expected) <= noisy_columns(change, expected)


def _fulfils(change: Change, write: Write, expected: Expected) -> bool:
    """Whether a row of noise has a write's values, for any subject, and `where` found nothing more in it."""
    owner = expected.owners.get(change.table)
    if not matches_write(change, write) or set(wrong_columns(write, change)) - {owner}:
        return False
    named = write.columns | noisy_columns(change, expected)
    rules = (rule for rule in _rules(change, expected) if not rule.columns)
    return change.op != "insert" or not any(
        name not in named and name != owner and not (is_blank(value) or is_zero(value))
        for rule in rules
        for name, value in rule.where.items()
    )


def ignores(change: Change, expected: Expected) -> bool:
    """Whether a rule covers the whole row."""
    return any(not rule.columns for rule in _rules(change, expected))


def noisy_columns(change: Change, expected: Expected) -> set[str]:
    return {name for rule in _rules(change, expected) for name in rule.columns}


def _rules(change: Change, expected: Expected) -> list[Noise]:
    covering = (rule for rule in expected.noise if rule.covers(change.table, change.op))
    return [rule for rule in covering if all(_holds(rule, row) for row in change.states)]


def _holds(rule: Noise, row: Row) -> bool:
    """A column that the row lacks is not taken for an empty one, or a misspelt name would match every row."""
    return all(
        name in row and (is_blank(row[name]) if is_blank(value) else same(value, row[name]))
        for name, value in rule.where.items()
    )


def edited_columns(change: Change, expected: Expected) -> set[str]:
    """The columns of an update whose values now mean something else."""
    old, new, columns = change.old or {}, change.new or {}, change.columns
    exact = {name for write in expected.writes if write.table == change.table for name in write.exact}
    # A form saves all of its fields again. Spacing is excused only in a row that there was a reason to save.
    saved = is_asked_for(replace(change, undone=False), expected) or bool(columns & noisy_columns(change, expected))

    def is_unchanged(name: str) -> bool:
        values = old.get(name), new.get(name)
        return respelled(name, *values) or (saved and retyped(*values))

    return {name for name in columns if name in exact or not is_unchanged(name)}
