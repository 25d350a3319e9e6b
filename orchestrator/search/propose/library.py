"""The library of lessons that searches write and later ones read: `library.jsonl` in the journal folder."""

import fcntl
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError
from readproof.common.files import AppendLog, whole_lines

MOST_LESSONS = 12


class Lesson(Struct, frozen=True):
    """Advice that one round leaves for later proposers. `cue` says when it applies."""

    cue: str
    lesson: str


class _LibraryLine(Struct, frozen=True):
    """A line of the library: a lesson, and where it came from."""

    format: Literal[1]
    source: str
    evidence: str  # What was learnt from the store is not shown to a search that may see only screens.
    proposer: str  # The scripted proposer's ready-made answers are not shown to a model.
    cue: str
    lesson: str


def read_lessons(path: Path, evidence: str, proposer: str) -> list[Lesson]:
    usable = (e for e in _entries(path) if e.evidence in ("screen", evidence) and e.proposer == proposer)
    return list(dict.fromkeys(Lesson(entry.cue, entry.lesson) for entry in usable))[-MOST_LESSONS:]


def add_lesson(path: Path, source: str, evidence: str, proposer: str, lesson: Lesson) -> None:
    """Each source adds one lesson, even if a resumed search draws it again."""
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if all(entry.source != source for entry in _entries(path)):
            with closing(AppendLog(path)) as log:
                log.append(msgspec.json.encode(_LibraryLine(1, source, evidence, proposer, lesson.cue, lesson.lesson)))


def _entries(path: Path) -> list[_LibraryLine]:
    entries = []
    for number, line in whole_lines(path):
        try:
            entries.append(msgspec.json.decode(line, type=_LibraryLine))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} line {number} is not a lesson: {error}") from None
    return entries
