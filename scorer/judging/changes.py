"""The changes between two reads of a store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from readproof.common.digests import canonical
from readproof.journal.baseline import unshared
from readproof.journal.case import Expected
from readproof.journal.snapshot import Change, Row, Snapshot, Table
from readproof.scorer.judging.matching import is_asked_for
from readproof.scorer.judging.rules import ignores, noisy_columns
from readproof.scorer.judging.values.comparison import respelled


def difference(before: Snapshot, after: Snapshot, owners: dict[str, str]) -> list[Change]:
    """Every net change, then every logged write that the net changes do not account for."""
    # A log that no longer starts as it did was emptied or rewritten, so all of it is new.
    seen = len(before.log) if after.log[: len(before.log)] == before.log else 0
    logged: defaultdict[str, list[Change]] = defaultdict(list)
    for write in after.log[seen:]:
        logged[write.table].append(write)

    changes: list[Change] = []
    for name in sorted({*before.tables, *after.tables, *logged}):
        old, new = (read.tables.get(name, Table([])) for read in (before, after))
        key = new.key or old.key
        net = list(_net(name, key, *unshared(old.rows, new.rows)))
        changes += net
        changes += _undone(logged[name], net, key, owners.get(name))
    return changes


def _identity(row: Row, key: tuple[str, ...]) -> bytes:
    return canonical([row.get(column) for column in key] if key else row)


def _net(table: str, key: tuple[str, ...], before: Sequence[Row], after: Sequence[Row]) -> Iterator[Change]:
    # Rows are counted, not looked up, so that one of two equal rows cannot hide the other.
    removed: defaultdict[bytes, list[Row]] = defaultdict(list)
    for row in before:
        removed[canonical(row)].append(row)
    added = []
    for row in after:
        if equal := removed.get(canonical(row)):
            equal.pop()
        else:
            added.append(row)

    earlier: defaultdict[bytes, list[Row]] = defaultdict(list)
    for content in sorted(removed):
        for row in removed[content]:
            earlier[_identity(row, key)].append(row)
    for row in sorted(added, key=canonical):
        versions = earlier.get(_identity(row, key))
        change = Change(table, versions.pop() if versions else None, row)
        if change.op == "insert" or change.columns:
            yield change
    for rows in earlier.values():
        yield from (Change(table, row, None) for row in rows)


def _undone(logged: list[Change], net: list[Change], key: tuple[str, ...], owner: str | None) -> Iterator[Change]:
    by_row: defaultdict[bytes, list[Change]] = defaultdict(list)
    for change in net:
        for identity in {_identity(row, key) for row in change.states}:
            by_row[identity].append(change)
    for write in logged:
        if not write.columns:
            continue
        results = (change for row in write.states for change in by_row.get(_identity(row, key), ()))
        if not any(_leads_to(write, result, owner) for result in results):
            yield replace(write, undone=True)


def _leads_to(write: Change, result: Change, owner: str | None) -> bool:
    """Apps often build one row in several statements; a detour through another owner is never that."""
    if owner is not None:
        final_owners = [row.get(owner) for row in result.states]
        if any(row.get(owner) not in final_owners for row in write.states):
            return False
    if write.op == "update":
        return write.columns <= result.columns
    # Without a primary key, the net result of an update is a delete and an insert.
    return write.op == result.op


def regroup(changes: list[Change], expected: Expected, before: Snapshot, after: Snapshot) -> list[Change]:
    """Correct for keys: a keyless update looks like a delete and an insert, and a reused id like an update."""
    keyed = {name for read in (before, after) for name, table in read.tables.items() if table.key}
    changes = [part for change in changes for part in _split(change, expected)]
    for removed in [c for c in changes if c.op == "delete" and not c.undone and c.table not in keyed]:
        added = (c for c in changes if c.op == "insert" and not c.undone and c.table == removed.table)
        updates = [(Change(removed.table, removed.old, new.new), new) for new in added]
        wanted = [pair for pair in updates if is_asked_for(pair[0], expected) or _is_excused(pair[0], expected)]
        if likely := wanted or [pair for pair in updates if _looks_edited(removed, *pair, expected)]:
            update, new = min(likely, key=lambda pair: len(pair[0].columns))
            changes[changes.index(removed)] = update
            changes.remove(new)
    return changes


def _is_excused(update: Change, expected: Expected) -> bool:
    old, new = update.states
    return all(respelled(c, old.get(c), new.get(c)) for c in update.columns - noisy_columns(update, expected))


def _looks_edited(removed: Change, update: Change, added: Change, expected: Expected) -> bool:
    """Taken for a delete and an insert, it could be declared only by letting whole rows go."""
    halves = (removed, added)
    if all(ignores(half, expected) for half in halves):
        return False
    asked = any(is_asked_for(half, expected) for half in halves)
    return not asked and 2 * len(update.columns) <= len(removed.columns)


def _split(change: Change, expected: Expected) -> Iterator[Change]:
    removed, added = Change(change.table, old=change.old), Change(change.table, new=change.new)
    asked = [is_asked_for(part, expected) for part in (change, removed, added)]
    id_was_reused = change.op == "update" and not change.undone and asked == [False, True, True]
    yield from (removed, added) if id_was_reused else (change,)
