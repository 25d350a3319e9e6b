"""What a column's values over several runs show it to be: a constant, a parameter, a counter, or none of those."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

from readproof.common.templates import fill_text
from readproof.journal.case import Expected, Scalar
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.scorer.judging.evidence import Evidence
from readproof.scorer.judging.values.comparison import is_blank, same
from readproof.scorer.judging.values.spellings import number

# The same row's change in each run of a task.
Samples = Sequence[tuple[Trial, Change]]

_ISO_DATE = re.compile(r"(?<!\d)(\d{4})([-/.]?)(0[1-9]|1[0-2])\2([0-3]\d)")
_LOCAL_DATE = re.compile(r"(?<![\d.])\d\d?[-/.]\d\d?[-/.](\d{4})(?!\d)")
_TIME_OF_DAY = re.compile(r"\d\d?:(\d\d)(:\d\d(\.\d+)?)?")
_DAY = 86_400
# The days from today on which a date may follow from today's: the start of the year, a deadline, or whole years on.
_NEAR_DAYS = {*range(-370, 400), *(365 * years + slack for years in range(2, 11) for slack in range(-2, 5))}
# A shorter text turns up inside another by chance.
_DISTINCT_CHARACTERS = 3


@dataclass(frozen=True)
class Pinned:
    """A value that can be expected. `codes` has what was stored for each text that the template gave."""

    template: Scalar
    codes: dict[str, Scalar] = field(default_factory=dict)
    needs_codes: bool = False


@dataclass(frozen=True)
class Added:
    """The amount by which a counter changes: a number, or a template."""

    amount: int | float | str


@dataclass(frozen=True)
class Filled:
    """A column that is to get a value, which varies."""


def explain(
    column: str,
    samples: Samples,
    codes: Mapping[str, Scalar] | None = None,
    *,
    may_code: bool = False,
    parameters: bool = True,
) -> Pinned | Added | None:
    """None if the column varies. `may_code` allows a list of values by parameter, which needs a run of every row.

    Without `parameters`, only a constant is looked for.
    """
    values = [_value(column, change) for _, change in samples]
    if not all(isinstance(value, Scalar) for value in values):
        return None
    amount = _amount(column, samples)
    if amount and names.is_counter(column) and not is_clock(column, values[0], samples[0][0]):
        return Added(amount)
    if parameters and (follows := _parameter(column, samples, codes)):
        return follows
    for (trial, change), value in zip(samples, values, strict=True):
        if looks_constant_only(column, value, trial, change.table) or is_secret(change, column):
            return None
    if all(same(values[0], value) for value in values):
        return _pinned("" if values[0] is None else escaped(values[0]), column, samples)
    if amount:
        return Added(amount)
    if not parameters:
        return None
    return _inside_text(column, samples) or (_coded(column, samples) if may_code else None)


def changed_columns(samples: Samples) -> list[str]:
    return sorted({column for _, change in samples for column in change.columns})


def is_secret(change: Change, column: str) -> bool:
    """Advice is printed, and ends up in a file that is shared."""
    return Evidence(Expected()).hides(change.table, column, _value(column, change))


def looks_constant_only(column: str, value: object, trial: Trial, table: str) -> bool:
    """Whether runs that are seconds apart, on fresh instances, agree on a value that others would not."""
    return is_clock(column, value, trial) or is_passing_key(column, value, trial, table)


def is_clock(column: str, value: object, trial: Trial) -> bool:
    """Whether a value holds the time of the run, or a date that follows from it."""
    now = trial.at
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return False
    text = str(value).strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        # Unix time in seconds and finer, and a Julian day.
        moments = [float(text) / 1000**power for power in range(4)] + [(float(text) - 2_440_587.5) * _DAY]
        timed = {"at", "on", "time", "date", "timestamp", "due", "expire", "expiry"} & {*names.words(column)}
        if any((moment - now.timestamp()) // _DAY in (_NEAR_DAYS if timed else range(-2, 2)) for moment in moments):
            return True
        parts = {"year": now.year, "month": now.month, "day": now.day, "week": now.isocalendar().week}
        if any(abs(parts[word] - float(text)) <= 1 for word in names.words(column) if word in parts):
            return True
    if clock := _TIME_OF_DAY.fullmatch(text):
        # Time zones differ by quarters of an hour.
        return (now.minute - int(clock[1])) % 15 <= 2 and text[-5:] != "00:00"
    for year, _, month, day in _ISO_DATE.findall(text):
        if int(year) and (date(int(year), int(month), 1) - now.date() + timedelta(int(day))).days in _NEAR_DAYS:
            return True
    # Such as "3 March 2031", or a serial number that starts with the year.
    return any(0 <= int(year) - now.year <= 10 for year in _LOCAL_DATE.findall(text)) or bool(
        text != str(now.year) and re.search(rf"(?<![\d.]){now.year}(?!\d)", text)
    )


def is_passing_key(column: str, value: object, trial: Trial, table: str) -> bool:
    """Whether a value is the key of a new row that another route would number otherwise, such as a revision."""
    if is_blank(value) or not names.is_reference(column):
        return False
    created = _tables_with_new_key(column, value, trial, table)
    if not any(names.refers_to(column, name) for name in trial.after.tables):
        older = (_is_key(value, row, old.key) for old in trial.before.tables.values() for row in old.rows)
        if any(older) and not _only_new_rows_are_meant(column, value, trial, table):
            return False
    inserts = Counter(change.table for change in trial.changes if change.op == "insert")
    return any(names.is_log(name) or inserts[name] > 1 for name in created)


def is_only_key(column: str, value: object, trial: Trial, table: str) -> bool:
    """Whether a reference is to the first row of a table, so that there is no other for it to point at."""
    created = _tables_with_new_key(column, value, trial, table) if names.is_reference(column) else ()
    return any(len(trial.table(name).rows) == 1 and not names.is_log(name) for name in created)


def _tables_with_new_key(column: str, value: object, trial: Trial, table: str) -> set[str]:
    """Of the tables that a column may refer to, those in which a new row has the value for its key."""
    named = {name for name in trial.after.tables if names.refers_to(column, name)}
    inserts = (change for change in trial.changes if change.op == "insert")
    created = {change.table for change in inserts if _is_key(value, change.new or {}, trial.table(change.table).key)}
    return created & named if named else created - {table}


def _only_new_rows_are_meant(column: str, value: object, trial: Trial, table: str) -> bool:
    """In a column whose every value so far was new when it was written, each is higher than the last."""
    rows = trial.before.tables[table].rows if table in trial.before.tables else []
    earlier = [row.get(column) for row in rows]
    numbers = {one for one in earlier if isinstance(one, int)}
    return isinstance(value, int) and len(numbers) == len(earlier) > 1 and value == max(numbers) + 1


def _is_key(value: object, row: Mapping[str, object], key: tuple[str, ...]) -> bool:
    return len(key) == 1 and same(value, row.get(key[0]))


def _value(column: str, change: Change) -> Scalar:
    value: Scalar = (change.new or change.old or {}).get(column)
    return value


def escaped(value: Scalar) -> Scalar:
    return value.replace("{", "{{").replace("}", "}}") if isinstance(value, str) else value


def _text(template: Scalar, trial: Trial) -> str:
    return fill_text(template, trial.parameters, "advice") if isinstance(template, str) else str(template)


def _pinned(template: Scalar, column: str, samples: Samples, *, needs_codes: bool = False) -> Pinned:
    stored = {_text(template, trial): _value(column, change) for trial, change in samples}
    return Pinned(template, {label: "" if v is None else v for label, v in stored.items() if label}, needs_codes)


def shared_parameters(column: str, samples: Samples) -> list[str]:
    """Those that every run has, the likeliest first."""
    shared = [name for name in samples[0][0].parameters if all(name in trial.parameters for trial, _ in samples)]
    usable = [name for name in shared if not {"{", "}"} & set(name)]
    return sorted(usable, key=lambda name: not set(names.words(name)) & set(names.words(column)))


def _parameter(column: str, samples: Samples, codes: Mapping[str, Scalar] | None) -> Pinned | None:
    for name in shared_parameters(column, samples):
        given = [trial.parameters[name] for trial, _ in samples]
        stored = [(codes or {}).get(str(value), value) for value in given]
        if all(same(value, _value(column, change)) for value, (_, change) in zip(stored, samples, strict=True)):
            # That a user's id and a parameter are both 1 in every run shows nothing.
            distinct = len(set(map(str, given))) > 1 or len(str(given[0] or "")) >= _DISTINCT_CHARACTERS
            trial, change = samples[0]
            expected = trial.case.expected
            tables = {*expected.owners, *(write.table for write in expected.required)}
            is_namesake = name == column and (change.table in tables or not tables)
            if (distinct and not isinstance(given[0], bool)) or len(set(given)) > 1 or is_namesake:
                return _pinned(f"{{{name}}}", column, samples)
    return None


def _inside_text(column: str, samples: Samples) -> Pinned | None:
    """Such as "/visits/{id}/"."""
    for first, change in samples:
        if not isinstance(text := _value(column, change), str):
            return None
        # Only those that differ between the runs, so that each is put to the test.
        varied = [
            name for name in shared_parameters(column, samples) if len({t.parameters[name] for t, _ in samples}) > 1
        ]
        by_text = {found: name for name in reversed(varied) if (found := _text(f"{{{name}}}", first))}
        if not by_text:
            continue
        longest_first = "|".join(map(re.escape, sorted(by_text, key=len, reverse=True)))
        parts = re.split(rf"(?<![^\W_])({longest_first})(?![^\W_])", text)
        template = "".join(f"{{{by_text[p]}}}" if i % 2 else str(escaped(p)) for i, p in enumerate(parts))
        if all(same(_text(template, trial), _value(column, other)) for trial, other in samples):
            return _pinned(template, column, samples)
    return None


def _coded(column: str, samples: Samples) -> Pinned | None:
    """The app works the value out from a parameter, as it does a slug from a title. A repeated run must agree."""
    options = []
    for name in shared_parameters(column, samples):
        pinned = _pinned(f"{{{name}}}", column, samples, needs_codes=True)
        labels = [_text(pinned.template, trial) for trial, _ in samples]
        fits = all(
            label and same(pinned.codes[label], "" if (value := _value(column, change)) is None else value)
            for label, (_, change) in zip(labels, samples, strict=True)
        )
        if fits and len(pinned.codes) < len(samples):
            options.append(pinned)
    return min(options, key=lambda pinned: (len(pinned.codes), -_shared_words(pinned)), default=None)


def _shared_words(pinned: Pinned) -> int:
    """A few rows fit any parameter. The one to blame for "spring-fair" is "Spring fair"."""
    return sum(len({*names.words(label)} & {*names.words(str(value))}) for label, value in pinned.codes.items())


def _amount(column: str, samples: Samples) -> int | float | str | None:
    """By how much a number changed in every run: the same amount, or a parameter's."""
    amounts = []
    for _, change in samples:
        old, new = (change.old or {}).get(column), (change.new or {}).get(column)
        if type(old) not in (int, float) or type(new) not in (int, float) or names.is_reference(column):
            return None
        amounts.append(Decimal(repr(new)) - Decimal(repr(old)))
    if len(set(amounts)) == 1 and (amount := amounts[0]).is_finite():
        return int(amount) if amount == int(amount) else float(amount)
    templates = (f"{sign}{{{name}}}" for name in shared_parameters(column, samples) for sign in ("", "-"))
    return next((one for one in templates if amounts == [number(_text(one, trial)) for trial, _ in samples]), None)
