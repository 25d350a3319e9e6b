"""Writing an audit's advice into the experiment file, with its comments and layout kept."""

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
from tomlkit.items import AoT, Array, InlineTable, Table

from readproof.common.errors import InputError, describe
from readproof.common.files import sync
from readproof.orchestrator.audit.advice import Advice, TaskAdvice, inline, line, written_values
from readproof.orchestrator.config.tasks import Rules, parse_tasks
from readproof.orchestrator.config.toml import one_or_many

# Strings are matched too, so that a "#" inside one is passed over.
_COMMENT = re.compile(r"""(?s:"{3}(?:\\.|.)*?"{3,5}|'{3}.*?'{3,5})|"(?:\\.|[^"\\])*"|'[^']*'|(#.*)""")


def apply_advice(file: Path, audited: bytes, advice: Advice) -> None:
    """`audited` is what the file held when the audit began. It is replaced whole, or not at all."""
    original = audited.decode("utf-8-sig")
    try:
        if file.read_bytes() != audited:
            raise InputError("it was edited during the audit")
        if not os.access(file, os.W_OK):
            raise InputError("it is read-only")
        text = advised_text(original.replace("\r\n", "\n"), advice, file)
        if "\r\n" in original:
            text = text.replace("\n", "\r\n")
        _replace(file.resolve(), text.encode("utf-8-sig" if audited.startswith(codecs.BOM_UTF8) else "utf-8"))
    except (InputError, OSError, TOMLKitError, tomllib.TOMLDecodeError) as error:
        raise InputError(
            f"the advice was not written to {file}, which is unchanged: {describe(error)}. "
            "Without --apply, the audit prints the lines to copy"
        ) from None


def advised_text(original: str, advice: Advice, file: Path) -> str:
    """Raises unless the result says just what it should, and gives every case."""
    wanted, text = tomllib.loads(original), original.removesuffix("\n") + "\n"

    def edit(change: Callable[..., None], *arguments: Any) -> None:
        # Parsed anew for each edit, since tomlkit's views of dotted keys go stale.
        nonlocal text
        document = tomlkit.parse(text)
        change(document, *arguments)
        text = _with_comments_in_place(text, tomlkit.dumps(document))
        change(wanted, *arguments)

    # A `where` for a whole table would narrow the new rules too, so it moves into the old ones.
    edited = {rule.table for rule in (*advice.noise, *advice.dropped)}
    shared = [table for table, entry in wanted.get("noise", {}).items() if table in edited and "where" in entry]
    for (table, op), entry in advice.noise_entries(Rules.parse(wanted, file).noise, shared).items():
        edit(_set, "noise", table, op, entry)
    for table in shared:
        edit(_set, "noise", table, "where", None)
    for (table, column), labels in advice.codes.items():
        edit(_set, "codes", table, column, wanted.get("codes", {}).get(table, {}).get(column, {}) | labels)
    if advice.settle:
        edit(_set_settle, advice.settle)
    for name, task_advice in advice.tasks.items():
        edit(_edit_task, name, task_advice)
    written = tomllib.loads(text)
    if _meaning(written) != _meaning(wanted):
        raise InputError("its layout could not be kept")
    for task in parse_tasks(written, Rules.parse(written, file), file).values():
        for seed in range(len(task.rows)):
            task.case(seed)
    return text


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


def _is_plain(container: object) -> bool:
    """Each edit is made twice: to tomlkit's document, and to plain data that the result is checked against."""
    return type(container) in (dict, list)


def _put(table: Any, key: str, value: object) -> None:
    table[key] = value if _is_plain(table) else tomlkit.value(inline(value))


def _set_settle(document: Any, seconds: float) -> None:
    _add(document, "app", {"settle": seconds})


def _set(document: Any, section: str, table: str, key: str, value: object) -> None:
    if _is_plain(document):
        document.setdefault(section, {}).setdefault(table, {})
    elif section not in document:
        document[section] = tomlkit.table()
    entries = document[section]
    if value is None:
        del entries[table][key]
    elif table in entries and (key in entries[table] or _is_plain(entries)):
        _put(entries[table], key, value)
    elif table in entries and not _is_dotted(entries[table]):
        _add(entries, table, {key: value})
    elif isinstance(entries, Table) and (not entries or not entries.is_super_table()):
        entries.append(tomlkit.key([table, key]), tomlkit.value(inline(value)))
    elif table in entries:
        _put(entries[table], key, value)
    else:
        _add(document, section, {table: {key: value}})


def _is_dotted(table: object) -> bool:
    """Whether a table has neither braces nor a heading of its own."""
    return not isinstance(table, InlineTable) and (not isinstance(table, Table) or table.is_super_table())


def _add(parent: Any, key: str | int, entries: dict[str, Any]) -> None:
    """Set entries in the table `parent[key]`. An inline one is extended as text, which keeps its spacing."""
    table = parent[key]
    new = {name: value for name, value in entries.items() if name not in table and isinstance(table, InlineTable)}
    for name, value in entries.items():
        if name not in new:
            _put(table, name, value)
    if new:
        kept = table.as_string().rstrip()[:-1].rstrip()
        added = ", ".join(line([name], value) for name, value in new.items())
        parent[key] = tomlkit.value(f"{kept}{',' if table else ''} {added} }}")


def _edit_task(document: Any, name: str, advice: TaskAdvice) -> None:
    task = next(task for task in one_or_many(document["task"]) if task["name"] == name)
    several = isinstance(task["expect"], list)

    def place(index: int) -> tuple[Any, Any]:
        return (task["expect"], index) if several else (task, "expect")

    for index, (_, values) in advice.values.items():
        parent, key = place(index)
        if "values" in parent[key]:
            _add(parent[key], "values", written_values(values))
        else:
            _add(parent, key, {"values": written_values(values)})
    for index, (table, values) in advice.soft_deletes.items():
        parent, key = place(index)
        if isinstance(parent[key], InlineTable):
            rest = {name: part for name, part in parent[key].unwrap().items() if name != "delete"}
            parent[key] = tomlkit.value(inline({"update": table} | rest | {"values": written_values(values)}))
        else:
            del parent[key]["delete"]
            _add(parent, key, {"update": table, "values": written_values(values)})
    if advice.writes:
        _add_writes(task, [write.written() for write in advice.writes])


def _add_writes(task: Any, writes: list[dict[str, Any]]) -> None:
    expect = task["expect"]
    if _is_plain(task):
        task["expect"] = one_or_many(expect) + writes
    elif isinstance(expect, InlineTable):
        items = "".join(f"    {item},\n" for item in (expect.as_string(), *map(inline, writes)))
        task["expect"] = tomlkit.value(f"[\n{items}]")
    elif isinstance(expect, Array):
        expect.extend(tomlkit.value(inline(write)) for write in writes)
    else:
        tables = [tomlkit.table() for _ in writes]
        for table, write in zip(tables, writes, strict=True):
            for key, part in write.items():
                _put(table, key, part)
            table.add(tomlkit.nl())
        if isinstance(expect, AoT):
            expect.extend(tables)
        else:
            first = tomlkit.table()
            for key, part in expect.unwrap().items():
                _put(first, key, part)
            task["expect"] = AoT([first if _is_dotted(expect) else expect, *tables])
