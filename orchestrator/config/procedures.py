"""Reading one of a harness's `procedures/*.toml`."""

import re
from typing import Any, get_args

from msgspec import Struct

from readproof.common.errors import InputError
from readproof.common.templates import names_in, resolve
from readproof.journal.steps import Action, name_of
from readproof.orchestrator.config.scripts import parse_script
from readproof.orchestrator.config.toml import section
from readproof.workers.agents.base import Parameter, Procedure
from readproof.workers.agents.replay import ScriptStep, filled
from readproof.workers.drivers.keys import Chord
from readproof.workers.harness.procedures import ScriptedProcedure, has_blank_label
from readproof.workers.programs.tools import OBSERVE

MAX_STEPS = 100
MAX_PARAMETERS = 50

# What every provider takes as the name of a tool and of its argument.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,47}")
_NAME_RULE = "must start with a letter, and have at most 48 letters (a to z), digits, - and _"
_TAKEN = (OBSERVE.name, *map(name_of, get_args(Action)))


class _File(Struct, frozen=True):
    """The keys of the file."""

    steps: list[Any]
    description: str = ""
    parameters: dict[str, Any] | list[str] | None = None


class _Parameter(Struct, frozen=True):
    """The keys of a parameter that is given as a table."""

    description: str = ""
    options: tuple[str, ...] = ()


def parse_procedure(name: str, document: dict[str, Any], place: str) -> ScriptedProcedure:
    if not _NAME.fullmatch(name):
        raise InputError(f"{place}: a procedure's name {_NAME_RULE}")
    if name in _TAKEN:
        raise InputError(f"{place}: {name} is the name of an action, so give the file another name")
    if "steps" not in document and isinstance(table := document.get("parameters"), dict) and "steps" in table:
        raise InputError(f"{place}: `steps` stands under [parameters], so move it above that line")
    file = section(document, _File, place)
    if not 0 < len(file.steps) <= MAX_STEPS:
        raise InputError(f"{place} has {len(file.steps)} steps, and must have from 1 to {MAX_STEPS}")
    steps = parse_script(file.steps, place)
    if any(step.done for step in steps[:-1]):
        raise InputError(f"{place}: `done` ends the task, so it can only be the last step")
    for number, step in enumerate(steps, 1):
        _check_step(step, f"{place}, step {number}")

    used = list(dict.fromkeys(names_in(file.steps)))
    declared = used if file.parameters is None else file.parameters
    described = declared if isinstance(declared, dict) else dict.fromkeys(declared, "")
    if len(described) > MAX_PARAMETERS:
        raise InputError(f"{place} has {len(described)} parameters; the limit is {MAX_PARAMETERS}")
    parameters = tuple(_parameter(key, written, f"{place}: parameters.{key}") for key, written in described.items())
    filled(steps, described, place)
    if idle := described.keys() - {resolve(one, described) for one in used}:
        raise InputError(f"{place}: no step uses the parameter {min(idle)}; write it as {{{min(idle)}}}, or drop it")
    return ScriptedProcedure(Procedure(name, " ".join(file.description.split()), parameters), steps)


def _check_step(step: ScriptStep, place: str) -> None:
    """Otherwise every call would halt there."""
    if has_blank_label(step):
        raise InputError(f"{place}: only the text to type or select can be empty")
    if step.press and "{" not in step.press:
        try:
            Chord.parse(step.press)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None


def _parameter(name: str, written: object, place: str) -> Parameter:
    if not _NAME.fullmatch(name):
        raise InputError(f"{place}: a parameter's name {_NAME_RULE}")
    given = _Parameter(written) if isinstance(written, str) else section(written, _Parameter, place)
    return Parameter(name, " ".join(given.description.split()), tuple(dict.fromkeys(given.options)))
