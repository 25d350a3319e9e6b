"""What a rollout left on disk, for showing it."""

from dataclasses import dataclass, field

import msgspec

from readproof.common.errors import InputError, describe
from readproof.common.files import read_json, whole_lines
from readproof.journal.case import Case
from readproof.journal.folder import RolloutFolder
from readproof.journal.reader import FullRow, Run
from readproof.journal.steps import Step


@dataclass
class Trace:
    """`pictures` holds the steps that have a screenshot, and None for the last screen."""

    instruction: str = ""
    steps: list[Step] = field(default_factory=list)
    pictures: set[int | None] = field(default_factory=set)
    problem: str = ""


def rollout_folder(run: Run[FullRow], row: FullRow) -> RolloutFolder | None:
    if run.ours is None or type(row.attempt) is not int:
        return None
    folder = run.folder.rollout(row.case_id.encode(errors="replace").decode(), row.attempt)
    return folder if folder.path.is_dir() else None


def read_trace(folder: RolloutFolder | None) -> Trace:
    """As much as can be read: a damaged file is no reason to hide the verdict."""
    trace = Trace()
    if folder is None:
        return trace
    try:
        trace.instruction = read_json(folder.case, Case).instruction
        for _, line in whole_lines(folder.steps):
            trace.steps.append(msgspec.json.decode(line, type=Step))
    except (InputError, msgspec.DecodeError) as error:
        trace.problem = describe(error)
    numbers = (None, *(step.number for step in trace.steps))
    trace.pictures = {number for number in numbers if folder.screenshot(number).is_file()}
    return trace


def action_words(step: Step) -> str:
    if step.action is None:
        return "No action"
    fields = msgspec.to_builtins(step.action)
    verb, control = fields.pop("do").capitalize(), step.screen.control(fields.get("control", 0))
    if control is None:
        return " ".join([verb, *map(str, fields.values())])
    given = "".join(f" “{value}” in" for name, value in fields.items() if name != "control")
    return f"{verb}{given} {control.role} “{control.name}”" + f" ({control.context})" * bool(control.context)
