"""The fixed scripts as a file for a person to approve, which differs from the original in the patch alone."""

import difflib
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import AoT, InlineTable

from readproof.orchestrator.config.scripts import ANY_TASK
from readproof.workers.agents.replay import Script, ScriptStep


def script_text(scripts: Mapping[str, Script]) -> str:
    document = tomlkit.document()
    for task, script in scripts.items():
        document[task] = steps = tomlkit.array().multiline(True)
        steps.extend(map(_inline, script))
    return tomlkit.dumps(document)


def proposed_text(original: str, places: Mapping[str, int], patch: Script) -> str:
    """`places` has, for each task, the index of the step that the patch replaces."""
    wanted = tomllib.loads(original)
    document: Any = tomlkit.parse(original)
    for name, index in {task if task in wanted else ANY_TASK: index for task, index in places.items()}.items():
        wanted[name][index : index + 1] = map(_plain, patch)
        steps = document[name]
        items = [tomlkit.item(_plain(step)) if isinstance(steps, AoT) else _inline(step) for step in patch]
        if not items:
            del steps[index]
            continue
        # The last takes the old step's place, and so keeps the comments around it.
        steps[index] = items.pop()
        for item in reversed(items):
            steps.insert(index, item)
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(edited := tomlkit.dumps(document)) == wanted:
            return edited
    # tomlkit cannot edit every layout, and the right steps matter more.
    return script_text(msgspec.convert(wanted, dict[str, Script]))


def diff(original: str, proposed: str, names: tuple[str, str]) -> str:
    old, new = ([f"{line}\n" for line in text.removesuffix("\n").split("\n")] for text in (original, proposed))
    return "".join(difflib.unified_diff(old, new, *names))


def _inline(step: ScriptStep) -> InlineTable:
    fields = (tomlkit.dumps({key: value}).strip() for key, value in _plain(step).items())
    table = tomlkit.value(f"{{ {', '.join(fields)} }}")
    assert isinstance(table, InlineTable)
    return table


def _plain(step: ScriptStep) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(step), type=dict[str, Any])
