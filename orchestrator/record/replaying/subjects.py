"""The stored records that a person picked on the screen, such as a patient, and the others that they could have."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as with_fields
from datetime import date

from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.journal.case import Scalar
from readproof.journal.snapshot import Change, Row, Snapshot
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import is_secret
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.record.replaying.choices import ROWS, Choice, parameter_name, ways_among, whole_words
from readproof.orchestrator.record.replaying.saves import DISTINCT_CHARACTERS, Save, holds
from readproof.orchestrator.record.replaying.steps import RecordedStep, login_steps, pinned_down

# As the Associated Press writes them, and so Django.
_MONTHS = "Jan. Feb. March April May June July Aug. Sept. Oct. Nov. Dec.".split()
_DATE_FORMS = (
    *("{0:%Y-%m-%d}", "{0:%m/%d/%Y}", "{0:%d/%m/%Y}", "{0.month}/{0.day}/{0.year}", "{0:%d.%m.%Y}", "{0:%Y/%m/%d}"),
    *("{0:%B} {0.day}, {0.year}", "{0:%b} {0.day}, {0.year}", "{1} {0.day}, {0.year}", "{0:%d %b %Y}"),
    *("{0.day} {0:%B %Y}", "{0.day} {0:%b %Y}", "{0:%d-%m-%Y}", "{0:%d-%b-%Y}"),
)
_LISTS = {"status", "state", "type", "kind", "category", "priority", "role", "locale", "tag", "label", "collection"}
_NAMES = {"name", "title", "subject", "surname", "firstname", "lastname", "username"}
_LONGEST_SHOWN = 200
# More rows than this are not searched for others to pick.
_MOST_ROWS_READ = 2_000


@dataclass(frozen=True)
class Shown:
    """A value of a record as a screen shows it: its `column`, or that of the row to which `through` leads."""

    column: str
    through: tuple[str, str] | None = None
    date_form: str | None = None

    @property
    def is_name(self) -> bool:
        return bool(_NAMES.intersection(names.words(self.column)))

    def of(self, row: Row, read: Snapshot) -> str:
        if self.through:
            row = _referred(read, self.through[1], row.get(self.through[0])) or {}
        if isinstance(value := row.get(self.column), bool) or not isinstance(value, str | int):
            return ""
        if self.date_form is None:
            return " ".join(str(value).split())
        with suppress(ValueError):
            day = date.fromisoformat(str(value)[:10])
            return self.date_form.format(day, _MONTHS[day.month - 1])
        return ""


@dataclass(frozen=True)
class Subject:
    """A record that was picked. `shown` has the parameters that tell a person which it is, and `keys` the others."""

    table: str
    row: Row
    shown: dict[str, Shown]
    keys: dict[str, str]
    choice: Choice
    # The change that is to this very row, if there is one.
    save: Save | None

    def parameters(self, row: Row, read: Snapshot) -> Parameters:
        keys: dict[str, Scalar] = {name: row[column] for name, column in self.keys.items()}
        return {name: shown.of(row, read) for name, shown in self.shown.items()} | keys


def noun(table: str) -> str:
    return "".join(names.words(table)[-1:]) or "record"


def is_list_of_options(table: str) -> bool:
    return bool(_LISTS.intersection(names.words(table)[-1:])) or "status" in table.lower()


def referred_rows(change: Change, read: Snapshot) -> Iterator[tuple[str, str, Row]]:
    """Each column that leads to an older row, with that row's table and the row. Without foreign keys, names tell."""
    declared = read.tables[change.table].references if change.table in read.tables else {}
    key = read.tables[change.table].key if change.table in read.tables else ()
    for column, value in change.states[-1].items():
        named = [name for name in read.tables if names.refers_to(column, name)]
        is_own = names.words(column) == ["id"] or (column,) == key
        guessed = named or (list(read.tables) if names.is_reference(column) and not is_own else [])
        for table in [declared[column]] if column in declared else guessed:
            if (row := _referred(read, table, value)) and row != change.old:
                yield column, table, row


def _referred(read: Snapshot, name: str, value: object) -> Row | None:
    if value is None or (table := read.tables.get(name)) is None or len(table.key) != 1:
        return None
    return next((row for row in table.rows if str(row.get(table.key[0])) == str(value)), None)


def find_subjects(
    steps: list[RecordedStep], saves: Sequence[Save], read: Snapshot, secrets: Collection[str]
) -> tuple[list[Subject], list[RecordedStep]]:
    """With the steps, reworded where that lets them find another record too."""
    subjects: list[Subject] = []
    candidates = [(save.change.table, save.change.old, save) for save in saves if save.is_plain and save.change.old]
    inserts = [save.change for save in saves if save.change.op == "insert" and save.is_plain]
    referred = [(table, row, None) for change in inserts for _, table, row in referred_rows(change, read)]
    counted = [(save.change.table, save.change.old, save) for save in saves if not save.is_plain and save.change.old]
    # An app counts what its user does, and shows their name on every page.
    logins = [one.entered for one in steps[: login_steps(steps)] if one.entered]
    counted = [one for one in counted if not any(value in logins for value in one[1].values())]
    for table, row, save in (*candidates, *referred, *counted):
        assert row is not None
        if is_list_of_options(table) and not save:
            continue
        claimed = {index for subject in subjects for index in subject.choice.steps}
        free = [index for index in range(login_steps(steps), len(steps)) if index not in claimed]
        taken = {*secrets, *(name for subject in subjects for name in subject.choice.recorded)}
        if found := _Picking(table, row, save, read, saves).find(steps, free, taken):
            subject, steps = found
            subjects.append(subject)
    return subjects, steps


class _Picking:
    """The search among the steps for those that picked one record."""

    def __init__(self, table: str, row: Row, save: Save | None, read: Snapshot, saves: Sequence[Save]) -> None:
        self._table = table
        self._row = row
        self._save = save
        self._read = read
        self._saves = saves
        self._rows = read.tables[table].rows[:_MOST_ROWS_READ]
        self._values = {shown: text for shown in self._ways_to_show() if (text := shown.of(row, read))}

    def _ways_to_show(self) -> Iterator[Shown]:
        own, key = Change(self._table, self._row), self._read.tables[self._table].key
        parents = [((column, table), row) for column, table, row in referred_rows(own, self._read)]
        for through, row in [(None, self._row), *(parents if self._save and self._save.is_plain else [])]:
            for column, value in row.items():
                if is_secret(Change(through[1] if through else self._table, row), column):
                    continue
                if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value):
                    yield from (Shown(column, through, form) for form in _DATE_FORMS)
                elif (column in key and not through) or DISTINCT_CHARACTERS <= len(
                    str(value).encode()
                ) <= _LONGEST_SHOWN:
                    yield Shown(column, through)

    def find(
        self, steps: list[RecordedStep], free: list[int], taken: set[str]
    ) -> tuple[Subject, list[RecordedStep]] | None:
        steps, used, own = list(steps), dict[Shown, None](), list[int]()
        for index in free:
            if (
                steps[index].step.type is None
                and not _is_in_row(steps[index])
                and (found := self._pick(steps[index], is_first=not own))
            ):
                steps[index], shown = found
                used |= dict.fromkeys(shown)
                own.append(index)
        for index in free:
            if (not own or index < own[-1]) and (searched := self._search(steps[index], in_part=bool(own))):
                steps[index] = with_fields(steps[index], step=replace(steps[index].step, type=self._values[searched]))
                used[searched] = None
                own.append(index)
        if not own:
            return None
        near = [index for index in free if index not in own and (self._in_own_row(steps[index], used))]
        for index in near:
            within = tuple(self._values[shown] for shown in self._in_own_row(steps[index], used))
            steps[index] = self._reworded(steps[index], within)

        def name(column: str) -> str:
            taken.add(found := parameter_name(column, taken, noun(self._table)))
            return found

        shown_by_name = {name(shown.column): shown for shown in sorted(used, key=lambda shown: not shown.is_name)}
        key = [column for column in self._read.tables[self._table].key if Shown(column) not in used]
        choice = Choice("picked", noun(self._table), tuple(sorted(own)), {}, [], near=tuple(near))
        subject = Subject(self._table, self._row, shown_by_name, {name(c): c for c in key}, choice, self._save)
        choice.recorded = subject.parameters(self._row, self._read)
        choice.ways = ways_among(self._others(subject, [steps[index] for index in own]))
        return subject, steps

    def _in(self, text: str) -> list[Shown]:
        """The record's values that a text shows, in its order. A longer one takes its words from a shorter one."""
        found = []
        for shown, value in sorted(self._values.items(), key=lambda item: -len(item[1])):
            if match := re.search(whole_words(value), text):
                found.append((match.start(), shown))
                text = text[: match.start()] + "\0" * len(value) + text[match.end() :]
        return [shown for _, shown in sorted(found, key=lambda pair: pair[0])]

    def _pick(self, one: RecordedStep, *, is_first: bool) -> tuple[RecordedStep, list[Shown]] | None:
        step, control = one.step, one.control
        # In a form that changes this very record, a dropdown sets a value.
        if control is None or (step.select is not None and self._save and self._save.is_plain):
            return None
        label = control.name if step.select is None else step.select
        in_label = [self._likeliest(shown, one) for shown in self._in(label)]
        is_row = step.select is None and (" | " in control.context or bool(step.within or step.nth))
        around = [self._likeliest(shown, one) for shown in self._in(control.context)] if is_row else []
        changed = self._save.change.columns if self._save and self._save.change.op == "update" else set()
        around = sorted((s for s in around if s not in in_label), key=lambda s: (s.column in changed, self._is_key(s)))
        if not self._names_it([*in_label, *around], is_first=is_first, label=label):
            return None
        # A person knows a record by its name, even where another value alone would tell it from the rest.
        needed = [] if in_label else [shown for shown in around if shown.is_name][:2]
        around = [shown for shown in around if shown not in needed]
        while around and (not (in_label or needed) or self._distinct([*in_label, *needed]) < len(self._rows)):
            best = max(
                around, key=lambda shown: self._distinct([*in_label, *needed, shown]) * (not self._is_key(shown))
            )
            around.remove(best)
            if not (in_label or needed) or self._distinct([*in_label, *needed, best]) > self._distinct(
                in_label + needed
            ):
                needed.append(best)
        if self._is_by_chance([*in_label, *needed], label):
            return None
        if step.select is not None:
            return one, in_label
        one = self._reworded(one, tuple(self._values[shown] for shown in needed))
        words = " ".join([one.step.within] if isinstance(one.step.within, str) else one.step.within)
        return one, [*in_label, *(needed or self._in(words))]

    @staticmethod
    def _reworded(one: RecordedStep, within: tuple[str, ...]) -> RecordedStep:
        """With these words for its row, if they find the same control."""
        assert one.control
        plain = replace(one.step, within=within[0] if len(within) == 1 else within, role=None, nth=None)
        with suppress(InputError):
            return with_fields(one, step=pinned_down(plain, one.screen, one.control))
        return one

    def _in_own_row(self, one: RecordedStep, used: Collection[Shown]) -> list[Shown]:
        """The values by which a field is known to be in the record's row."""
        words = f"{one.control.name} | {one.control.context}" if one.control and _is_in_row(one) else ""
        return [shown for shown in self._in(words) if shown in used]

    def _names_it(self, shown: list[Shown], *, is_first: bool, label: str) -> bool:
        """A number alone is in too many labels, and so is the name of a related record, such as its status."""
        own = [one for one in shown if not one.through or not is_list_of_options(one.through[1])]
        if any(not self._is_key(one) for one in own):
            return True
        return bool(own) and is_first and bool(self._save) and bool(self._in(label))

    def _is_by_chance(self, shown: list[Shown], label: str) -> bool:
        """Whether a longer label only has a word that other records have too, as "Staff list" has a user's role."""
        if len(shown) != 1 or shown[0].is_name or (value := self._values[shown[0]]) == label:
            return False
        return value in label and sum(shown[0].of(row, self._read) == value for row in self._rows) > 1

    def _is_key(self, shown: Shown) -> bool:
        return shown.column in self._read.tables[self._table].key and self._values[shown].isdigit()

    def _likeliest(self, shown: Shown, one: RecordedStep) -> Shown:
        """Of the forms that fit this record's date, the one in which the screen shows the most other records' dates."""
        alike = [s for s, text in self._values.items() if (s.column, text) == (shown.column, self._values[shown])]
        seen = _on_screen([one])
        return max(alike, key=lambda s: sum(seen(s.of(row, self._read)) for row in self._rows[: 10 * ROWS]))

    def _distinct(self, shown: list[Shown]) -> int:
        return len({tuple(one.of(row, self._read) for one in shown) for row in self._rows})

    def _search(self, one: RecordedStep, *, in_part: bool) -> Shown | None:
        """The value that was typed to find the record. If only its start was, the whole will do as well."""
        text = (one.step.type or "").strip().casefold()
        is_stored = any(holds(save.change, one.step.type or "") for save in self._saves if save.is_plain)
        if not text or is_stored or _is_in_row(one) or (in_part and len(text.encode()) < DISTINCT_CHARACTERS):
            return None
        whole = [shown for shown, value in self._values.items() if text == value.casefold()]
        may_be_part = in_part and one.role in ("textbox", "searchbox", "combobox")
        parts = [shown for shown, value in self._values.items() if may_be_part and text in value.casefold()]
        return next(iter(whole or parts), None)

    def _others(self, subject: Subject, steps: list[RecordedStep]) -> list[Parameters]:
        """Those that a description tells from all the rest. The ones on the screen come first, and twins among them."""
        rows = [subject.parameters(row, self._read) for row in self._rows]
        described = [tuple(str(row[name]) for name in subject.shown) for row in rows]
        seen, first = _on_screen(steps), [texts[0] for texts in described]
        usable = [
            (not all(map(seen, texts)), first.count(texts[0]) < 2, number)
            for number, texts in enumerate(described)
            if all(texts) and described.count(texts) == 1 and rows[number] != subject.choice.recorded
        ]
        return [rows[number] for *_, number in sorted(usable)[: ROWS - 1]]


def _is_in_row(one: RecordedStep) -> bool:
    """Whether it enters a value in one of several rows that each have such a field."""
    is_field = one.step.type is not None or one.step.select is not None
    cells = one.control.context.split(" | ") if one.control else []
    return is_field and (len(cells) > 2 or bool(one.step.within or one.step.nth))


def _on_screen(steps: Sequence[RecordedStep]) -> Callable[[str], bool]:
    options = (option for one in steps if one.control for option in one.control.options)
    words = "\n".join([*(one.screen.text for one in steps), *options])
    return lambda text: bool(text) and text in words
