"""Rulings: a person's decision that a measured check is fine. They apply on reading; no journal is rewritten."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.files import MIB, read_text
from readproof.journal.reader import VerdictRow

MAX_CHARACTERS = 4 * MIB


class Ruling(Struct, frozen=True):
    """A person's decision that one check of one case is fine."""

    case_id: str
    check: str
    by: str
    date: str
    reason: str | None = ""


def read_rulings(path: Path | None) -> list[Ruling]:
    if path is None:
        return []
    text = read_text(path, MAX_CHARACTERS)
    try:
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        document = _yaml(text) if is_yaml else json.loads(text if text.strip() else "[]")
        return msgspec.convert(document or [], list[Ruling])
    except ValueError as error:
        raise InputError(f"{path} is not a list of rulings: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def _yaml(text: str) -> object:
    import yaml

    try:
        # This loader leaves every value as text, so `no`, `007` and a date stay as they were typed.
        return yaml.load(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def apply_rulings(cases: Mapping[str, VerdictRow], rulings: Iterable[Ruling]) -> list[str]:
    """Changes the verdicts in place. Returns a note for each ruling that did not apply."""
    notes = []
    for ruling in rulings:
        about = f"ruling for case {ruling.case_id!r}"
        if (verdict := cases.get(ruling.case_id)) is None:
            notes.append(f"{about} matched no case in this run")
            continue
        checks = list(verdict.results)
        place = next((place for place, check in enumerate(checks) if check.name == ruling.check), None)
        if place is None:
            notes.append(f"{about} names check {ruling.check!r}, which this case does not carry")
        elif checks[place].status == "unmeasured":
            notes.append(
                f"{about} check {ruling.check!r} not applied: the check is unmeasured, "
                "and a ruling cannot manufacture a measurement"
            )
        else:
            signature = f"{ruling.by} {ruling.date}: {ruling.reason or ''}".rstrip(": ")
            checks[place] = replace(checks[place], status="ok", ruled=signature)
            verdict.checks = tuple(checks)
            if verdict.error or verdict.status == "ERROR":
                verdict.status = "ERROR"
            else:
                # As in redcrown, a ruled case is never PARTIAL: whoever ruled on it has settled it.
                verdict.status = "FAIL" if any(check.status == "fail" for check in checks) else "PASS"
    return notes
