"""The scripts that the replay agent follows, as TOML."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import Array, InlineTable

from readproof.common.errors import InputError, nearest
from readproof.orchestrator.config.toml import read_toml, section, the_one_of
from readproof.workers.agents.replay import VERBS, Script, ScriptStep

ANY_TASK = "steps"


def parse_script(written: object, place: str) -> Script:
    steps = []
    for number, item in enumerate(section(written, list[object], place), 1):
        here = f"{place}, step {number}"
        steps.append(step := section(item, ScriptStep, here))
        verb = the_one_of(step, VERBS, here)
        typing = "upload" if verb == "upload" else "type"
        for needs, key, given in ((typing, "into", step.into), ("select", "from", step.among), ("drag", "to", step.to)):
            if (verb == needs) != (given is not None):
                raise InputError(f"{here}: `{needs}` and `{key}` go together")
    return tuple(steps)


def read_scripts(file: Path, tasks: Sequence[str], known: Sequence[str] | None) -> dict[str, Script]:
    """A script for each of `tasks` that the file has one for: under the task's name, or else under `steps`."""
    scripts = {}
    for name, written in read_toml(file).items():
        if known is not None and name not in (ANY_TASK, *known):
            raise InputError(f"{file}: {name!r} is neither `{ANY_TASK}` nor a task{nearest(name, [ANY_TASK, *known])}")
        scripts[name] = parse_script(written, f"{file}: {name}")
    return {task: found for task in tasks if (found := scripts.get(task, scripts.get(ANY_TASK))) is not None}


def script_array(script: Sequence[ScriptStep]) -> Array:
    """With a step on each line."""
    steps = tomlkit.array().multiline(True)
    steps.extend(map(inline_step, script))
    return steps


def inline_step(step: ScriptStep) -> InlineTable:
    fields = (tomlkit.dumps({key: value}).strip() for key, value in plain_step(step).items())
    table = tomlkit.value(f"{{ {', '.join(fields)} }}")
    assert isinstance(table, InlineTable)
    return table


def plain_step(step: ScriptStep) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(step), type=dict[str, Any])
