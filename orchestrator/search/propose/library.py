"""The library of lessons that searches write and later ones read: `library.jsonl` in the journal folder."""

import fcntl
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError
from readproof.common.files import AppendLog, read_json, whole_lines

MOST_LESSONS = 12


class Lesson(Struct, frozen=True):
    """Advice that one round leaves for later proposers. `cue` says when it applies."""

    cue: str
    lesson: str


class Subject(Struct, frozen=True):
    """What a lesson was learnt about. Advice for one app, agent or model can mislead for another."""

    app: str
    agent: str
    model: str

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Subject":
        """From the settings of a search."""
        name, options = settings["agent"]["name"], settings["agent"].get("options", {})
        agent = options.get("agent_name") or options.get("agent_command") or name
        return cls(settings["app"], agent, options.get("model", ""))


class _LibraryLine(Struct, frozen=True):
    """A line of the library: a lesson, and where it came from."""

    format: Literal[1, 2]
    source: str
    evidence: str  # What was learnt from the store is not shown to a search that may see only screens.
    proposer: str  # The scripted proposer's ready-made answers are not shown to a model.
    cue: str
    lesson: str
    subject: Subject | None = None  # Format 1 has none.


def read_lessons(path: Path, evidence: str, proposer: str, subject: Subject | None = None) -> list[Lesson]:
    is_scripted = proposer == "scripted"
    usable = (
        e for e in _entries(path) if e.evidence in ("screen", evidence) and (e.proposer == "scripted") == is_scripted
    )
    usable = (e for e in usable if subject is None or (e.subject or _subject_of_source(path, e)) in (subject, None))
    return list(dict.fromkeys(Lesson(entry.cue, entry.lesson) for entry in usable))[-MOST_LESSONS:]


def add_lesson(
    path: Path, source: str, evidence: str, proposer: str, lesson: Lesson, subject: Subject | None = None
) -> None:
    """Each source adds one lesson, even if a resumed search draws it again."""
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if all(entry.source != source for entry in _entries(path)):
            with closing(AppendLog(path)) as log:
                line = _LibraryLine(2, source, evidence, proposer, lesson.cue, lesson.lesson, subject)
                log.append(msgspec.json.encode(line))


def _subject_of_source(path: Path, entry: _LibraryLine) -> Subject | None:
    """That of the search which wrote the lesson, if its folder is still there."""
    with suppress(InputError, KeyError, TypeError, ValueError):
        return Subject.of(
            read_json(path.parent / entry.source.partition("/")[0] / "search.json", dict[str, Any])["settings"]
        )
    return None


def _entries(path: Path) -> list[_LibraryLine]:
    entries = []
    for number, line in whole_lines(path):
        try:
            entries.append(msgspec.json.decode(line, type=_LibraryLine))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} line {number} is not a lesson: {error}") from None
    return entries
