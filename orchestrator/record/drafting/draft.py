"""What a recording adds to an experiment file, and the text of that file with it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import tomlkit

from readproof.journal.case import Noise
from readproof.orchestrator.audit.advice import NewWrite, inline, line
from readproof.orchestrator.audit.editing import Editor, add_entries, set_entry
from readproof.orchestrator.config.rows import Parameters
from readproof.workers.agents.replay import Script

_SECTIONS = {
    "secrets": "Each is taken from the variable of its name, and is never written anywhere.",
    "owners": "For each table of records, the column that says whose record a row is.",
    "noise": "What the app changes by itself. Every other change counts against the agent.",
    "codes": "Where the screen shows a label and the store holds a code.",
}
# With the comment above it.
_TASK = re.compile(r"(?m)^(#.*\n)*\[\[task\]\]")


@dataclass(frozen=True)
class TaskDraft:
    """One `[[task]]`. With no `writes`, it is to stop."""

    name: str
    instruction: str
    rows: list[Parameters]
    writes: Sequence[NewWrite]
    solution: Script
    files: Sequence[str] = ()
    comment: str = "Recorded. The instruction is a draft: reword it as you would ask a colleague."

    def lines(self) -> Iterator[str]:
        yield from (f"# {' '.join(self.comment.split())}", "[[task]]", line(["name"], self.name))
        text = tomlkit.string(f"{self.instruction}\n", multiline=True).as_string()
        yield 'instruction = """\n' + text.removeprefix('"""').removeprefix("\n")
        yield from [line(["files"], list(self.files))] if self.files else []
        yield from _array("rows", self.rows) if any(self.rows) else []
        yield from _array("expect", (write.written() for write in self.writes)) if self.writes else ['expect = "stop"']
        yield from _array("solution", msgspec.json.decode(msgspec.json.encode(self.solution)))


@dataclass
class Draft:
    """All that is to be added to the file, but for the rules that the audit then finds."""

    tasks: list[TaskDraft] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    owners: dict[str, str] = field(default_factory=dict)
    codes: dict[tuple[str, str], Parameters] = field(default_factory=dict)
    noise: list[Noise] = field(default_factory=list)
    max_steps: int | None = None

    def added_to(self, original: str) -> str:
        """Each section gets its heading above the tasks, so that later edits do not put it below them."""
        has = Editor(original).wanted
        wanted = {"secrets": self.secrets, "owners": self.owners, "noise": True, "codes": self.codes}
        headings = "".join(
            f"\n# {why}\n[{name}]\n" for name, why in _SECTIONS.items() if wanted[name] and name not in has
        )
        first_task = _TASK.search(original)
        above, below = (
            (original[: first_task.start()], original[first_task.start() :]) if first_task else (original, "")
        )
        editor = Editor(above.rstrip("\n") + "\n" + headings + (below and f"\n{below}") if headings else original)
        for section, entries in (("secrets", dict.fromkeys(self.secrets, "environment")), ("owners", self.owners)):
            for key, value in entries.items():
                editor.edit(add_entries, section, {key: value})
        for (table, column), codes in self.codes.items():
            editor.edit(set_entry, "codes", table, column, has.get("codes", {}).get(table, {}).get(column, {}) | codes)
        if self.max_steps:
            editor.edit(_set_max_steps, self.max_steps)
        text = editor.result() + "".join("\n" + "\n".join(task.lines()) + "\n" for task in self.tasks)
        return Editor(text).result()


def without_empty_noise(text: str) -> str:
    """The heading that `added_to` wrote is of no use if the audit found nothing to put under it."""
    return re.sub(rf"\n# {re.escape(_SECTIONS['noise'])}\n\[noise\]\n(?=\n)", "", text)


def _set_max_steps(document: Any, steps: int) -> None:
    document["max-steps" if "max-steps" in document else "max_steps"] = steps


def _array(key: str, items: Iterable[object]) -> list[str]:
    lines = [f"    {inline(item)}," for item in items]
    return [f"{key} = [", *lines, "]"] if lines else [f"{key} = []"]
