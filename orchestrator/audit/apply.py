"""Writing an audit's advice into the experiment file."""

from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from readproof.common.errors import InputError
from readproof.orchestrator.audit.advice import Advice, TaskAdvice, inline, written_values
from readproof.orchestrator.audit.editing import Editor, add_entries, is_dotted, is_plain, put, rewrite, set_entry
from readproof.orchestrator.config.tasks import Rules, parse_tasks
from readproof.orchestrator.config.toml import one_or_many


def apply_advice(file: Path, audited: bytes, advice: Advice) -> None:
    """`audited` is what the file held when the audit began. It is replaced whole, or not at all."""
    try:
        rewrite(file, audited, lambda original: advised_text(original, advice, file))
    except InputError as error:
        raise InputError(
            f"the advice was not written to {file}, which is unchanged: {error}. "
            "Without --apply, the audit prints the lines to copy"
        ) from None


def advised_text(original: str, advice: Advice, file: Path) -> str:
    """Raises unless the result says just what it should, and gives every case."""
    editor = Editor(original)
    wanted, edit = editor.wanted, editor.edit
    # A `where` for a whole table would narrow the new rules too, so it moves into the old ones.
    edited = {rule.table for rule in (*advice.noise, *advice.dropped)}
    shared = [table for table, entry in wanted.get("noise", {}).items() if table in edited and "where" in entry]
    for (table, op), entry in advice.noise_entries(Rules.parse(wanted, file).noise, shared).items():
        edit(set_entry, "noise", table, op, entry)
    for table in shared:
        edit(set_entry, "noise", table, "where", None)
    for (table, column), labels in advice.codes.items():
        edit(set_entry, "codes", table, column, wanted.get("codes", {}).get(table, {}).get(column, {}) | labels)
    if advice.settle:
        edit(_set_settle, advice.settle)
    for name, task_advice in advice.tasks.items():
        edit(_edit_task, name, task_advice)
    text = editor.result()
    for task in parse_tasks(wanted, Rules.parse(wanted, file), file).values():
        for seed in range(len(task.rows)):
            task.case(seed)
    return text


def _set_settle(document: Any, seconds: float) -> None:
    add_entries(document, "app", {"settle": seconds})


def _edit_task(document: Any, name: str, advice: TaskAdvice) -> None:
    task = next(task for task in one_or_many(document["task"]) if task["name"] == name)
    several = isinstance(task["expect"], list)

    def place(index: int) -> tuple[Any, Any]:
        return (task["expect"], index) if several else (task, "expect")

    for index, (_, values) in advice.values.items():
        parent, key = place(index)
        if "values" in parent[key]:
            add_entries(parent[key], "values", written_values(values))
        else:
            add_entries(parent, key, {"values": written_values(values)})
    for index, (table, values) in advice.soft_deletes.items():
        parent, key = place(index)
        if isinstance(parent[key], InlineTable):
            rest = {name: part for name, part in parent[key].unwrap().items() if name != "delete"}
            parent[key] = tomlkit.value(inline({"update": table} | rest | {"values": written_values(values)}))
        else:
            del parent[key]["delete"]
            add_entries(parent, key, {"update": table, "values": written_values(values)})
    if advice.writes:
        _add_writes(task, [write.written() for write in advice.writes])


def _add_writes(task: Any, writes: list[dict[str, Any]]) -> None:
    expect = task["expect"]
    if is_plain(task):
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
                put(table, key, part)
            table.add(tomlkit.nl())
        if isinstance(expect, AoT):
            expect.extend(tables)
        else:
            first = tomlkit.table()
            for key, part in expect.unwrap().items():
                put(first, key, part)
            task["expect"] = AoT([first if is_dotted(expect) else expect, *tables])
