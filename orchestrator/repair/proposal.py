"""The fixed scripts as a file for a person to approve, which differs from the original in the patch alone."""

import difflib
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import AoT

from readproof.orchestrator.config.scripts import ANY_TASK, inline_step, plain_step, script_array
from readproof.workers.agents.replay import Script


def script_text(scripts: Mapping[str, Script]) -> str:
    document = tomlkit.document()
    for task, script in scripts.items():
        document[task] = script_array(script)
    return tomlkit.dumps(document)


def proposed_text(original: str, places: Mapping[str, int], patch: Script) -> str:
    """`places` has, for each task, the index of the step that the patch replaces."""
    wanted = tomllib.loads(original)
    document: Any = tomlkit.parse(original)
    for name, index in {task if task in wanted else ANY_TASK: index for task, index in places.items()}.items():
        wanted[name][index : index + 1] = map(plain_step, patch)
        steps = document[name]
        items = [tomlkit.item(plain_step(step)) if isinstance(steps, AoT) else inline_step(step) for step in patch]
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
