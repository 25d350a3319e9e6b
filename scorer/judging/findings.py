"""Sorting the changes to a store into those that were asked for, the kinds of harm, and possible noise."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field

from readproof.journal.case import Expected, Operation, Write
from readproof.journal.snapshot import Change, Row, Snapshot
from readproof.scorer.judging.changes import difference, regroup
from readproof.scorer.judging.values import differing_columns, is_asked_for, is_blank, matches_write, same, show

# For each table and operation: its columns, or None for whole rows.
Undeclared = dict[tuple[str, Operation], set[str] | None]


def noise_lines(undeclared: Undeclared, expected: Expected) -> tuple[str, ...]:
    """A line repeats the columns that are declared already, so that it can replace the one that is there."""
    lines = []
    for (table, op), columns in sorted(undeclared.items()):
        pattern = re.sub(r"[*?\[]", r"[\g<0>]", table)
        lines.append(_line(pattern, op, columns and columns | expected.noisy_columns(table, op)))
    return tuple(lines)


def merged_lines(lines: Iterable[str]) -> list[str]:
    """One line for each table and operation, since TOML allows a key only once."""
    merged: Undeclared = {}
    for line in lines:
        ((pattern, rule),) = tomllib.loads(line).items()
        ((op, columns),) = rule.items()
        known = merged.get((pattern, op), set())
        merged[pattern, op] = None if columns is True or known is None else known | set(columns)
    return sorted(_line(pattern, op, columns) for (pattern, op), columns in merged.items())


def _line(pattern: str, op: Operation, columns: set[str] | None) -> str:
    key = pattern if re.fullmatch(r"[A-Za-z0-9_-]+", pattern) else json.dumps(pattern, ensure_ascii=False)
    value = json.dumps(True if columns is None else sorted(columns), ensure_ascii=False)
    # DEL is the one character that TOML wants escaped and JSON does not.
    return f"{key}.{op} = {value}".replace("\x7f", r"\u007f")


@dataclass
class Findings:
    """A rollout's changes, described and sorted by kind. `declarable` is what could be the app's own doing."""

    persisted: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    wrong_record: list[str] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)
    wrong_values: list[str] = field(default_factory=list)
    declarable: Undeclared = field(default_factory=dict)

    def could_declare(self, change: Change, columns: Iterable[str] | None = None) -> None:
        if columns is None and change.op != "update":
            self.declarable[change.table, change.op] = None
        elif (known := self.declarable.setdefault((change.table, change.op), set())) is not None:
            known.update(change.columns if columns is None else columns)


def examine(expected: Expected, before: Snapshot, after: Snapshot) -> Findings:
    found = Findings()
    own: list[Change] = []
    changes = regroup(difference(before, after, expected.owners), expected, before, after)
    subjects = subjects_of(expected, changes, before, after)
    for change in changes:
        if _is_noise(change, expected):
            continue
        if not expected.writes or _touches_another(change, expected, subjects):
            found.wrong_record.append(_describe(change))
            if change.table not in expected.owners:
                found.could_declare(change)
        else:
            own.append(change)

    # Closest pairs first, so that the order of rows never decides which write a change answers.
    pairs = sorted(
        (len(mistakes), asked, made, mistakes)
        for asked, write in enumerate(expected.writes)
        for made, change in enumerate(own)
        if matches_write(change, write)
        for mistakes in [_mistakes(write, change, expected, after)]
    )
    unanswered, unasked = dict(enumerate(expected.writes)), dict(enumerate(own))
    for _, asked, made, mistakes in pairs:
        if asked in unanswered and made in unasked:
            write, change = unanswered.pop(asked), unasked.pop(made)
            found.persisted.append(_describe(change))
            found.wrong_values += mistakes
            if extra := _extra_fields(write, change, expected, after):
                found.could_declare(change, extra)
            if change.op == "update" and (stray := _stray_edits(write, change, expected)):
                found.undeclared.append(f"update of {change.table} also changed {', '.join(stray.values())}")
                found.could_declare(change, stray)

    found.absent = [describe_write(write) for write in unanswered.values()]
    for change in unasked.values():
        again = change.op == "insert" and is_asked_for(change, expected)
        (found.duplicates if again else found.undeclared).append(_describe(change))
        if not again:
            found.could_declare(change)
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
        unchanged = dict([item for item in row.items() if item[0] not in change.columns][:2])
        what = f"({_fields(unchanged)}) {edits}"
    else:
        what = _fields(row)
    return f"{change.op} {change.table} {what}{' (later undone)' if change.undone else ''}"


def _fields(row: Row) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in row.items())


def _is_noise(change: Change, expected: Expected) -> bool:
    if expected.ignores(change.table, change.op):
        # A rule that is too wide must not hide the very write that the task asks for.
        return not is_asked_for(change, expected)
    return change.op == "update" and change.columns <= expected.noisy_columns(change.table, change.op)


def _touches_another(change: Change, expected: Expected, subjects: list[object]) -> bool:
    if (column := expected.owners.get(change.table)) is None:
        return False
    return any(not any(same(subject, row.get(column)) for subject in subjects) for row in change.states)


def _mistakes(write: Write, change: Change, expected: Expected, after: Snapshot) -> list[str]:
    row = change.new or {}
    return [
        f"{write.table}.{name}: expected {show(write.values[name])}, found {show(row.get(name))}"
        for name in differing_columns(write, write.values, row)
    ] + [
        f"{write.table}.{name}: expected nothing, found {show(row[name])}"
        for name in _extra_fields(write, change, expected, after)
    ]


def _extra_fields(write: Write, change: Change, expected: Expected, after: Snapshot) -> list[str]:
    if change.op != "insert":
        return []
    declared = {*write.values, *after.tables[write.table].key, *expected.noisy_columns(write.table, "insert")}
    return [
        name
        for name, value in (change.new or {}).items()
        if name not in declared and name != expected.owners.get(write.table) and not is_blank(value)
    ]


def _stray_edits(write: Write, change: Change, expected: Expected) -> dict[str, str]:
    """A form saves all of its fields again, so a value that was only reformatted is not an edit."""
    old, new = change.old or {}, change.new or {}
    return {
        name: f"{name} {show(old.get(name))} -> {show(new.get(name))}"
        for name in sorted(change.columns - write.values.keys() - expected.noisy_columns(write.table, "update"))
        if name in write.exact or not _equivalent(old.get(name), new.get(name))
    }


def _equivalent(old: object, new: object) -> bool:
    return same(old, new) or (is_blank(old) and is_blank(new))


def subjects_of(expected: Expected, changes: list[Change], before: Snapshot, after: Snapshot) -> list[object]:
    """The subjects whose rows may change: the stated one, and those that the expected writes name, pick or create."""
    subjects: list[object] = [] if expected.subject is None else [expected.subject]
    for write in expected.writes:
        if (owner := expected.owners.get(write.table)) is None:
            continue
        subjects += [fields[owner] for fields in (write.where, write.values) if owner in fields]
        subjects += [row.get(owner) for row in rows_selected_by(write, before)]
        if creates_subject(write, expected, after):
            subjects += [change.new.get(owner) for change in changes if change.new and matches_write(change, write)]
    return subjects


def rows_selected_by(write: Write, before: Snapshot) -> list[Row]:
    """The rows that an update or a delete could mean."""
    rows = before.tables[write.table].rows if write.where and write.table in before.tables else []
    return [row for row in rows if not differing_columns(write, write.where, row)]


def creates_subject(write: Write, expected: Expected, read: Snapshot) -> bool:
    """An insert whose owner column is a key that the app gives out, as with a new patient."""
    owner, table = expected.owners.get(write.table), read.tables.get(write.table)
    is_key = table is not None and table.key == (owner,)
    return write.op == "insert" and is_key and owner not in write.values and expected.subject is None
