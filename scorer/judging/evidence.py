"""Changes and expected writes in words, with credentials and sensitive values hidden."""

import re
from collections.abc import Iterable, Sequence

from readproof.common.secrets import SHORTEST
from readproof.journal.case import Expected, Sensitive, Write
from readproof.journal.conditions import Condition, File, Inside
from readproof.journal.snapshot import Change, Row, Snapshot, Table
from readproof.scorer.judging.values.comparison import SHOWN_CHARACTERS, is_blank, same, show
from readproof.scorer.judging.values.conditions import holds, stated_values, stray_members
from readproof.scorer.judging.values.documents import parts, path_of
from readproof.scorer.judging.values.secrecy import HIDDEN, holds_setting, is_credential, without_credentials
from readproof.scorer.judging.values.wording import Shower, in_words, name_in, part_in_words

_DIFFERENT = "(hidden, different)"
_LABELS = 2


class Evidence:
    """The describer of one case's changes. A sensitive column shows only the values that the task itself states."""

    def __init__(self, expected: Expected, sensitive: Sensitive | None = None, reads: Sequence[Snapshot] = ()) -> None:
        self._writes = expected.writes
        self._sensitive = sensitive.columns if sensitive else {}
        self._keys = {name: table.key for read in reads for name, table in read.tables.items()}
        stated = " ".join(str(value) for write in self._writes for value in stated_in(write))
        held = {
            value.strip()
            for table, columns in self._sensitive.items()
            for read in reads
            for row in read.tables.get(table, Table([])).rows
            for column in columns
            if isinstance(value := row.get(column), str)
        }
        # Logs and histories copy such values into other tables.
        self._copied = [value for value in held if len(value) >= SHORTEST and value not in stated]

    def hides(self, table: str, column: str, value: object) -> bool:
        """Whether a value, or a part of it, is kept out of evidence."""
        return HIDDEN in self.value(table, column, value)

    def value(self, table: str, column: str, value: object, row: Row | None = None) -> str:
        if is_blank(value):
            return show(value)
        if is_credential(table, column, value) or holds_setting(column, row or {}):
            return HIDDEN
        if column in self._sensitive.get(table, ()):
            stated = (one for write in self._writes if write.table == table for one in stated_in(write, column))
            if not any(same(one, value) for one in stated):
                return HIDDEN
        if isinstance(value, str):
            for text in sorted((text for text in self._copied if text in value), key=lambda text: (-len(text), text)):
                value = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", HIDDEN, value)
        return show(value)

    def fields(self, table: str, row: Row) -> list[str]:
        return [f"{name}={self.value(table, name, value, row)}" for name, value in row.items()]

    def change(self, change: Change) -> str:
        row = change.new or change.old or {}
        if change.op == "update":
            edited = change.columns
            key_first = {name: row[name] for name in self._keys.get(change.table, ()) if name in row} | row
            fields = zip(key_first, self.fields(change.table, key_first), strict=True)
            labels = [text for name, text in fields if name not in edited and HIDDEN not in text]
            what = f"({', '.join(labels[:_LABELS])}) {self.edits(change, sorted(edited))}"
        else:
            what = ", ".join(self.fields(change.table, row))
        return f"{change.op} {change.table} {what}{' (later undone)' if change.undone else ''}"

    def edits(self, change: Change, columns: Iterable[str]) -> str:
        return ", ".join(f"{name} {self._edit(change, name)}" for name in columns)

    def _edit(self, change: Change, column: str) -> str:
        old, new = (self.value(change.table, column, row.get(column), row) for row in change.states)
        return f"{old} -> {_told_apart(old, new) if column in change.columns else new}"

    def shower(self, table: str, column: str, row: Row | None = None) -> Shower:
        """For the parts of a column's value, each of which may also be a credential by its own name."""
        return lambda name, part: HIDDEN if is_credential(table, name, part) else self.value(table, column, part, row)

    def mistake(self, write: Write, change: Change, column: str) -> str:
        row = change.new or {}
        if asked := write.conditions.get(column):
            shown, old = self.shower(write.table, column, row), (change.old or {}).get(column)
            return f"{write.table}.{column}{_unmet(asked, old, row.get(column), column, shown)}"
        found = self.value(write.table, column, row.get(column), row)
        if column in write.values:
            wanted = self.value(write.table, column, write.values[column], row)
            found = _told_apart(wanted, found)
        elif column in write.add:
            wanted, found = f"a change by {write.add[column]:+}", self._edit(change, column)
        else:
            wanted = "a new value" if column in write.filled else "it to be left alone"
        return f"{write.table}.{column}: expected {wanted}, found {found}"


def stated_in(write: Write, column: str | None = None) -> list[object]:
    """The values that a write spells out, for one column or for all."""
    plain = [value for name, value in (*write.where.items(), *write.values.items()) if column in (None, name)]
    asked = (one for name, conditions in write.conditions.items() if column in (None, name) for one in conditions)
    return [*plain, *stated_values(asked)]


def _unmet(conditions: tuple[Condition, ...], old: object, new: object, name: str, shown: Shower) -> str:
    """The first condition that fails, at the innermost part that there is only one of."""
    failed = next((condition for condition in conditions if not holds(condition, old, new)), None)
    if failed is None:
        place, *values = stray_members(conditions, old, new)[0]
        was, found = (shown(str(place[-1]), value) for value in values)
        return f" at {path_of(place)}: expected it to stay {was}, found {_told_apart(was, found)}"
    if not isinstance(failed, Inside):
        wanted = in_words([failed], name, shown)
        found = "other content" if isinstance(failed, File) and not is_blank(new) else shown(name, new)
        return f": expected {wanted}, found {_told_apart(wanted, found)}"
    name, place_words = name_in(failed, name), f" at {part_in_words(failed)}"
    earlier, candidates = (parts(failed.language, value, failed.path) for value in (old, new))
    if len(candidates) == 1:
        return place_words + _unmet(failed.conditions, next(iter(earlier), None), candidates[0], name, shown)
    listed = shown(name, candidates) if candidates else "no such part"
    return f"{place_words}: expected {in_words(failed.conditions, name, shown)}, found {listed}"


def _told_apart(first: str, second: str) -> str:
    return second.replace(HIDDEN, _DIFFERENT) if first == second else second


def describe_write(write: Write) -> str:
    evidence = Evidence(Expected())
    values = [
        *evidence.fields(write.table, write.values),
        *(f"{name} changed by {amount:+}" for name, amount in write.add.items()),
        *(f"{name} filled in" for name in write.filled),
        *(
            f"{name} is {in_words(asked, name, evidence.shower(write.table, name))}"
            for name, asked in write.conditions.items()
        ),
    ]
    where = f"where {', '.join(evidence.fields(write.table, write.where))}" if write.where else ""
    return " ".join(filter(None, ("optionally" * write.optional, write.op, write.table, where, ", ".join(values))))


# As `show` wrote it: a text that may have been cut short, or a number.
_VALUE = rf'"(?:[^"\\]|\\.){{0,{SHOWN_CHARACTERS}}}?(?:"|\\?\.\.\.(?=[,;)]| ->| \(|$))|-?\d[\d.]*'
_STORED = re.compile(
    r"\b(?:insert|update(?: of)?|delete) (?P<table>\S+)"
    rf"|(?<![\w.])(?:(?P<of>[\w.-]{{1,100}})\.)?(?P<column>\w+)(?P<link>=| |: expected )"
    rf"(?P<first>{_VALUE}|null|nothing)"
    rf"(?:(?P<then> -> |, found )(?P<second>{_VALUE}))?"
)


def hide_stored(text: str, sensitive: Sensitive | None = None) -> str:
    """Evidence that release 0.1.0 wrote with nothing hidden. It is signed, so it is mended only for showing."""
    table, columns = "", sensitive.columns if sensitive else {}

    def hidden(found: re.Match[str]) -> str:
        nonlocal table
        table = found["table"] or found["of"] or table
        if found["table"] or (found["link"] == " " and not found["then"]):
            return found[0]

        def value(shown: str) -> str:
            bare, column = shown.strip('"'), found["column"]
            is_secret = column in columns.get(table, ()) or (bare not in "01" and is_credential(table, column, bare))
            return HIDDEN if is_secret and shown not in ("null", "nothing", '""') else shown

        head, first = found[0][: found.start("first") - found.start()], value(found["first"])
        return head + first + (found["then"] + _told_apart(first, value(found["second"])) if found["then"] else "")

    return without_credentials(_STORED.sub(hidden, text))
