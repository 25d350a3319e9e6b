"""Editing an experiment file, with its comments and layout kept."""

import codecs
import os
import re
import shutil
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from readproof.common.errors import InputError, describe
from readproof.common.files import sync
from readproof.orchestrator.audit.advice import inline, line

# Strings are matched too, so that a "#" inside one is passed over.
_COMMENT = re.compile(r"""(?s:"{3}(?:\\.|.)*?"{3,5}|'{3}.*?'{3,5})|"(?:\\.|[^"\\])*"|'[^']*'|(#.*)""")


def rewrite(file: Path, read: bytes, change: Callable[[str], str]) -> None:
    """Replace the file whole or not at all, if it still holds what was `read`. Its line ends and its mark stay."""
    original = read.decode("utf-8-sig")
    try:
        if file.read_bytes() != read:
            raise InputError("it was edited meanwhile")
        if not os.access(file, os.W_OK):
            raise InputError("it is read-only")
        text = change(original.replace("\r\n", "\n"))
        if "\r\n" in original:
            text = text.replace("\n", "\r\n")
        _replace(file.resolve(), text.encode("utf-8-sig" if read.startswith(codecs.BOM_UTF8) else "utf-8"))
    except (OSError, TOMLKitError, tomllib.TOMLDecodeError) as error:
        raise InputError(describe(error)) from None


class Editor:
    """The text of a TOML file while it is edited. `wanted` is what it should then say, as plain data."""

    def __init__(self, text: str) -> None:
        self.wanted = tomllib.loads(text)
        self._text = text.removesuffix("\n") + "\n"

    def edit(self, change: Callable[..., None], *arguments: Any) -> None:
        # Parsed anew for each edit, since tomlkit's views of dotted keys go stale.
        document = tomlkit.parse(self._text)
        change(document, *arguments)
        self._text = _with_comments_in_place(self._text, tomlkit.dumps(document))
        change(self.wanted, *arguments)

    def result(self) -> str:
        if _meaning(tomllib.loads(self._text)) != _meaning(self.wanted):
            raise InputError("its layout could not be kept")
        return self._text


def _with_comments_in_place(old: str, new: str) -> str:
    """tomlkit drops the comments inside a value that it replaces. They go above it.

    It also takes the comments above a table for the end of the table before it, and adds lines after them.
    """
    lost = Counter(_COMMENT.findall(old)) - Counter(_COMMENT.findall(new))
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines: list[str] = []
    for kind, start, end, first, last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        added, place = after[first:last], len(lines)
        if kind in ("replace", "delete"):
            comments = filter(None, _COMMENT.findall("".join(before[start:end])))
            added = [f"{comment}\n" for comment in comments if lost[comment]] + added
        elif kind == "insert" and "".join(before[end : end + 1]).startswith("["):
            while place and lines[place - 1].strip()[:1] in ("", "#"):
                place -= 1
            if place < len(lines):
                block = "".join(added).strip("\n")
                added = [f"\n{block}\n" if block.startswith("[") else f"{block}\n"]
        lines[place:place] = added
    return "".join(lines)


def _meaning(written: dict[str, Any]) -> dict[str, Any]:
    return written | {"noise": {table: rules for table, rules in written.get("noise", {}).items() if rules}}


def _replace(file: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".readproof-") as folder:
        draft = Path(folder, file.name)
        draft.write_bytes(data)
        shutil.copymode(file, draft)
        sync(draft)
        draft.replace(file)


def is_plain(container: object) -> bool:
    """Each edit is made twice: to tomlkit's document, and to plain data that the result is checked against."""
    return type(container) in (dict, list)


def put(table: Any, key: str, value: object) -> None:
    table[key] = value if is_plain(table) else tomlkit.value(inline(value))


def set_entry(document: Any, section: str, table: str, key: str, value: object) -> None:
    if is_plain(document):
        document.setdefault(section, {}).setdefault(table, {})
    elif section not in document:
        document[section] = tomlkit.table()
    entries = document[section]
    if value is None:
        del entries[table][key]
    elif table in entries and (key in entries[table] or is_plain(entries)):
        put(entries[table], key, value)
    elif table in entries and not is_dotted(entries[table]):
        add_entries(entries, table, {key: value})
    elif isinstance(entries, Table) and (not entries or not entries.is_super_table()):
        entries.append(tomlkit.key([table, key]), tomlkit.value(inline(value)))
    elif table in entries:
        put(entries[table], key, value)
    else:
        add_entries(document, section, {table: {key: value}})


def is_dotted(table: object) -> bool:
    """Whether a table has neither braces nor a heading of its own."""
    return not isinstance(table, InlineTable) and (not isinstance(table, Table) or table.is_super_table())


def add_entries(parent: Any, key: str | int, entries: dict[str, Any]) -> None:
    """Set entries in the table `parent[key]`. An inline one is extended as text, which keeps its spacing."""
    table = parent[key]
    new = {name: value for name, value in entries.items() if name not in table and isinstance(table, InlineTable)}
    for name, value in entries.items():
        if name not in new:
            put(table, name, value)
    if new:
        kept = table.as_string().rstrip()[:-1].rstrip()
        added = ", ".join(line([name], value) for name, value in new.items())
        parent[key] = tomlkit.value(f"{kept}{',' if table else ''} {added} }}")
