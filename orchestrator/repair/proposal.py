"""The mended scripts as a file for a person to approve, which differs from the original in the bridge alone."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import AoT, InlineTable

from readproof.orchestrator.scripts import ANY_TASK
from readproof.scorer.disk import MIB, read_text
from readproof.workers.agents.replay import Script, ScriptStep


def original_text(file: str | None, scripts: Mapping[str, Script]) -> str:
    """Without a script file, it is the tasks' solutions written as one."""
    if file:
        return read_text(Path(file), 16 * MIB)
    document = tomlkit.document()
    for task, script in scripts.items():
        document[task] = steps = tomlkit.array().multiline(True)
        steps.extend(map(_inline, script))
    return tomlkit.dumps(document)


def proposed_text(original: str, places: Mapping[str, int], bridge: Script) -> str:
    """`places` has, for each task, the index of the step that the bridge replaces."""
    document: Any = tomlkit.parse(original)
    for name, index in {task if task in document else ANY_TASK: index for task, index in places.items()}.items():
        steps = document[name]
        for step in reversed(bridge):
            steps.insert(index + 1, tomlkit.item(_plain(step)) if isinstance(steps, AoT) else _inline(step))
        del steps[index]
    return tomlkit.dumps(document)


def diff(original: str, proposed: str, names: tuple[str, str]) -> str:
    sides = ([f"{line}\n" for line in text.removesuffix("\n").split("\n")] for text in (original, proposed))
    return "".join(difflib.unified_diff(next(sides), next(sides), *names))


def _inline(step: ScriptStep) -> InlineTable:
    fields = (tomlkit.dumps({key: value}).strip() for key, value in _plain(step).items())
    table = tomlkit.value(f"{{ {', '.join(fields)} }}")
    assert isinstance(table, InlineTable)
    return table


def _plain(step: ScriptStep) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(step), type=dict[str, Any])
