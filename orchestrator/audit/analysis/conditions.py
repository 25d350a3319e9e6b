"""The conditions that a column's values meet in every run, where no one value can be expected of it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from readproof.common.digests import canonical
from readproof.common.templates import fill_text
from readproof.journal.conditions import ANY_ZONE, Clock, File
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import (
    Pinned,
    Samples,
    escaped,
    explain,
    is_secret,
    shared_parameters,
)
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.scorer.judging.binding import conditions_of
from readproof.scorer.judging.values.clock import is_on_time, moment
from readproof.scorer.judging.values.comparison import is_blank, same
from readproof.scorer.judging.values.conditions import is_file
from readproof.scorer.judging.values.documents import json_document, leaves, parts, path_of

# A document with more members than this is not spelt out.
_MOST_MEMBERS = 30
_SHORTEST_CONTAINED = 4
# The tags that somebody chooses for a whole text, with what they make it.
FORMATS = {"b": "bold", "strong": "bold", "i": "italic", "em": "italic", "u": "underlined", "code": "code"}
FORMATS |= {"blockquote": "a quotation", **{f"h{level}": f"a heading of level {level}" for level in range(1, 7)}}
_TAG = re.compile(r"</[a-zA-Z]|<(br|img|embed)\b")


@dataclass(frozen=True)
class Conditional:
    """Conditions, as an experiment file writes them."""

    written: Any


def exact_condition(column: str, samples: Samples, inserted: Collection[str]) -> Conditional | None:
    """What says more than a listed value would: a file, or the key of the task's one new row in an `inserted` table."""
    if file := _file(column, samples):
        return Conditional({"file": file})
    tables = [table for table in inserted if table != samples[0][1].table and _refers(column, samples, table)]
    return Conditional({"key_of": tables[0]}) if len(tables) == 1 else None


def loose_condition(column: str, samples: Samples, inserted: Collection[str]) -> Conditional | None:
    """For a column that varies."""
    written = _time(column, samples) or _json(column, samples, inserted) or _html(column, samples)
    written = written or _contained(column, samples)
    return Conditional(written) if written else None


def _values(column: str, samples: Samples) -> list[Any]:
    return [(change.new or {}).get(column) for _, change in samples]


def _with_values(name: str, samples: Samples, values: list[Any]) -> Samples:
    """Samples in which a part of a value stands as a column of its own."""
    return [(t, Change(change.table, new={name: v})) for (t, change), v in zip(samples, values, strict=True)]


def _file(column: str, samples: Samples) -> str | None:
    found = [
        next((file.name for file in _files(trial) if is_file(file, value)), None)
        for (trial, _), value in zip(samples, _values(column, samples), strict=True)
    ]
    name = explain("file", _with_values("file", samples, found)) if all(found) else None
    return str(name.template) if isinstance(name, Pinned) else None


def _files(trial: Trial) -> list[File]:
    """Of a file that the case expects, the other hashes are known too."""
    expected = (one for one in conditions_of(trial.case.expected) if isinstance(one, File))
    return [*expected, *(File(name, (digest,)) for name, digest in trial.case.files.items())]


def _refers(column: str, samples: Samples, target: str) -> bool:
    values = _values(column, samples)
    for (trial, _), value in zip(samples, values, strict=True):
        key, rows = trial.table(target).key, [c.new for c in trial.changes if (c.table, c.op) == (target, "insert")]
        if len(key) != 1 or is_blank(value) or not any(same(value, (row or {}).get(key[0])) for row in rows):
            return False
    trial, change = samples[0]
    if declared := trial.table(change.table).references.get(column):
        return declared == target
    if isinstance(values[0], str) and not values[0].isdigit():
        return True
    # A small number is the key of many rows, so the column's name has to say which.
    if not names.is_reference(column) or names.is_actor_or_kind(column):
        return False
    if named := [table for table in trial.after.tables if names.refers_to(column, table)]:
        return target in named
    return (column,) != trial.table(change.table).key


def _time(column: str, samples: Samples) -> dict[str, object] | None:
    """Runs cannot show in which zone an app's day ends, nor whether it keeps summer time, so none is guessed."""
    values = _values(column, samples)
    if names.is_glance(column) or not all(found := [moment(value) for value in values]):
        return None
    is_date = not any(one.hour or one.minute or one.second or one.microsecond for one in found if one)
    unit: Literal["now", "today"] = "today" if is_date else "now"

    def fits(zone: str, trial: Trial, value: object) -> bool:
        start, end = trial.before.read_at, trial.after.read_at
        return bool(start and end and is_on_time(Clock(unit, timezone=zone, during=(start, end)), value))

    for zone in ("UTC",) if is_date else ("UTC", ANY_ZONE):
        if all(fits(zone, trial, value) for (trial, _), value in zip(samples, values, strict=True)):
            return {unit: True} | ({"timezone": ANY_ZONE} if is_date or zone == ANY_ZONE else {})
    return None


def _json(column: str, samples: Samples, inserted: Collection[str]) -> object:
    documents = [json_document(value) for value in _values(column, samples)]
    if None in documents:
        return None
    if not any(documents):
        return {"equals": documents[0]} if len(set(map(canonical, documents))) == 1 else None
    new = [dict(leaves(document)) for document in documents]
    old = [dict(leaves((change.old or {}).get(column))) for _, change in samples]
    # In an update, the members that are not named must stay as they are.
    edited = (p for was, now in zip(old, new, strict=True) for p in now | was if not was or was.get(p) != now.get(p))
    if len(places := list(dict.fromkeys(edited))) > _MOST_MEMBERS:
        return None
    members: dict[str, Any] = {}
    for place in places:
        name = next((step for step in reversed(place) if isinstance(step, str)), column)
        member = _with_values(name, samples, [one.get(place) for one in new])
        found = exact_condition(name, member, inserted) or explain(name, member)
        found = found or loose_condition(name, member, inserted)
        if isinstance(found, Pinned | Conditional):
            members[str(escaped(path_of(place)))] = found.template if isinstance(found, Pinned) else found.written
        elif any(old):
            members[str(escaped(path_of(place)))] = {"any": True}
    # A whole list also says that it has no further item.
    is_list = all(isinstance(one, list) and [*map(str, range(len(one)))] == [*members] for one in documents)
    if is_list and not any(isinstance(item, dict) for item in members.values()):
        return list(members.values())
    return {"json": members} if any(item != {"any": True} for item in members.values()) else None


def _html(column: str, samples: Samples) -> object:
    values = _values(column, samples)
    if not all(isinstance(value, str) and _TAG.search(value) for value in values):
        return None
    whole = [parts("html", value, "") for value in values]
    texts = _with_values(column, samples, [text for (text,) in whole])
    found = text.template if isinstance(text := explain(column, texts), Pinned) else _contained(column, texts)
    tags = [tag for tag in FORMATS if [parts("html", value, tag) for value in values] == whole]
    if found and tags and isinstance(text, Pinned):
        return {"html": dict.fromkeys(("equals", *tags), found)}
    return {"html": found} if found else None


def _contained(column: str, samples: Samples) -> dict[str, object] | None:
    values = _values(column, samples)
    if not all(isinstance(value, str) for value in values) or is_secret(samples[0][1], column):
        return None
    found = []
    for template in (f"{{{name}}}" for name in shared_parameters(column, samples)):
        texts = [fill_text(template, trial.parameters, "advice") for trial, _ in samples]
        # One that is the same in every run may be there by chance.
        is_telling = len(set(texts)) > 1 and min(len(text.strip()) for text in texts) >= _SHORTEST_CONTAINED
        if is_telling and all(text in value for text, value in zip(texts, values, strict=True)):
            found.append(template)
    return {"contains": found if len(found) > 1 else found[0]} if found else None
