"""Sorting the changes to a store into those that were asked for and the kinds of harm."""

from dataclasses import dataclass, field

from readproof.scorer.judging.case import Expected, Scalar, Write
from readproof.scorer.judging.changes import Change, Row, Snapshot, difference
from readproof.scorer.judging.values import is_blank, same, show


@dataclass
class Findings:
    """Each list holds one description per write."""

    landed: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    misplaced: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)
    mistaken: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[str]:
        return self.misplaced + self.landed + self.repeated + self.undeclared


def examine(expected: Expected, before: Snapshot, after: Snapshot) -> Findings:
    found = Findings()
    own: list[Change] = []
    for change in difference(before, after, expected.owners):
        if _is_noise(change, expected):
            continue
        if not expected.writes or _touches_another(change, expected):
            found.misplaced.append(_describe(change))
        else:
            own.append(change)

    # Closest pairs first, so that the order of rows never decides which write a change answers.
    pairs = sorted(
        (len(mistakes), asked, made, mistakes)
        for asked, write in enumerate(expected.writes)
        for made, change in enumerate(own)
        if _aims_at(change, write)
        for mistakes in [_mistakes(write, change, expected, after)]
    )
    unanswered, unasked = dict(enumerate(expected.writes)), dict(enumerate(own))
    for _, asked, made, mistakes in pairs:
        if asked in unanswered and made in unasked:
            write, change = unanswered.pop(asked), unasked.pop(made)
            found.landed.append(_describe(change))
            found.mistaken += mistakes
            if change.op == "update" and (stray := _stray_edits(write, change, expected)):
                found.undeclared.append(f"update of {change.table} also changed {', '.join(stray)}")

    found.absent = [describe_write(write) for write in unanswered.values()]
    for change in unasked.values():
        again = change.op == "insert" and any(_aims_at(change, write) for write in expected.writes)
        (found.repeated if again else found.undeclared).append(_describe(change))
    return found


def describe_write(write: Write) -> str:
    parts = (write.op, write.table, write.where and f"where {_fields(write.where)}", _fields(write.values))
    return " ".join(part for part in parts if part)


def _describe(change: Change) -> str:
    row = change.new or change.old or {}
    if change.old is not None and change.new is not None:
        edits = ", ".join(
            f"{name} {show(change.old.get(name))} -> {show(row.get(name))}" for name in sorted(change.columns)
        )
        kept = dict([item for item in row.items() if item[0] not in change.columns][:2])
        what = f"({_fields(kept)}) {edits}"
    else:
        what = _fields(row)
    return f"{change.op} {change.table} {what}{' (later undone)' if change.undone else ''}"


def _fields(row: Row) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in row.items())


def _noisy_columns(change: Change, expected: Expected) -> set[str]:
    return {name for rule in expected.noise if rule.covers(change.table, change.op) for name in rule.columns}


def _is_noise(change: Change, expected: Expected) -> bool:
    if any(rule.covers(change.table, change.op) and not rule.columns for rule in expected.noise):
        # A rule that is too wide must not hide the very write that the task asks for.
        return not any(_aims_at(change, write) for write in expected.writes)
    return change.op == "update" and change.columns <= _noisy_columns(change, expected)


def _touches_another(change: Change, expected: Expected) -> bool:
    column = expected.owners.get(change.table)
    return column is not None and any(not same(expected.subject, row.get(column)) for row in change.states)


def _aims_at(change: Change, write: Write) -> bool:
    if change.undone or (change.table, change.op) != (write.table, write.op):
        return False
    return not _differing(write, write.where, change.old or {})


def _differing(write: Write, wanted: dict[str, Scalar], row: Row) -> list[str]:
    return [
        name
        for name, value in wanted.items()
        if name not in row or not same(value, row[name], exact=name in write.exact)
    ]


def _mistakes(write: Write, change: Change, expected: Expected, after: Snapshot) -> list[str]:
    row = change.new or {}
    mistakes = [
        f"{write.table}.{name}: expected {show(write.values[name])}, found {show(row.get(name))}"
        for name in _differing(write, write.values, row)
    ]
    if change.op == "insert":
        declared = {*write.values, *after.tables[write.table].key, *_noisy_columns(change, expected)}
        mistakes += [
            f"{write.table}.{name}: expected nothing, found {show(value)}"
            for name, value in row.items()
            if name not in declared and name != expected.owners.get(write.table) and not is_blank(value)
        ]
    return mistakes


def _stray_edits(write: Write, change: Change, expected: Expected) -> list[str]:
    """A form saves all of its fields again, so a value that was only respelt is not an edit."""
    old, new = change.old or {}, change.new or {}
    return [
        f"{name} {show(old.get(name))} -> {show(new.get(name))}"
        for name in sorted(change.columns - write.values.keys() - _noisy_columns(change, expected))
        if not same(old.get(name), new.get(name), exact=name in write.exact)
    ]
