"""A rollout's steps and screens as text."""

from collections.abc import Iterable, Iterator

import msgspec

from readproof.cli.text.failures import masked
from readproof.common.errors import printable, visible
from readproof.journal.case import Case
from readproof.journal.reader import FullRow
from readproof.journal.screen import render
from readproof.journal.steps import Call, Step


def rollout_lines(case: Case, attempt: int, steps: Iterable[Step], verdict: FullRow | None) -> Iterator[str]:
    """What a page or an agent wrote is set in, so that none of it can pass for a line of ours."""
    yield printable(f"{case.case_id}, attempt {attempt}")
    yield from _fact("task", case.instruction.strip())
    for step in steps:
        yield from ("", f"Step {step.number}, at {step.at_ms / 1000:.1f} s")
        if not step.screen.is_blank:
            yield from (f"  | {line}".rstrip() for line in visible(render(step.screen)).split("\n"))
        for call in step.calls:
            yield from _fact("model", call.error or call.reply)
            for tool in call.tool_calls:
                yield from _fact("tool", f"{tool.name} {tool.arguments}")
        for request in step.requests:
            yield from _fact("request", request.in_full())
        yield from _fact("reason", step.reason)
        yield from _fact("action", action_words(step))
        yield from _fact("part of", step.procedure)
        yield from _fact("refused", step.refused)
    yield ""
    if verdict is None:
        yield "It has no verdict: it is still running, or was interrupted."
        return
    yield printable(f"Outcome: {verdict.outcome}; the agent said {verdict.said or 'nothing'}")
    for label, text in (("ended", verdict.detail), ("expected", verdict.expected), ("found", verdict.found)):
        yield from _fact(label, masked(text, case.sensitive))


def _fact(label: str, text: str | None) -> Iterator[str]:
    for number, line in enumerate(visible(text).split("\n") if text else ()):
        yield f"  {'' if number else label + ':':9} {line}".rstrip()


def _own_doing(step: Step) -> str:
    """These words are published, so they have no query, field or argument."""
    if step.requests:
        request = next((request for request in step.requests if request.is_write), step.requests[0])
        path = request.url.partition("?")[0]
        return f"Write: {request.method} {path}" if request.is_write else f"Open {path}"
    if tools := [tool.name for call in step.calls for tool in call.tool_calls]:
        return f"Use {', '.join(dict.fromkeys(tools))}"
    return "Ask the model" if step.calls else "No action"


def action_words(step: Step) -> str:
    if step.action is None:
        return _own_doing(step)
    if isinstance(step.action, Call):
        given = ", ".join(f"{name} “{value}”" for name, value in step.action.arguments.items())
        return f"Call {step.action.procedure}{f' with {given}' if given else ''}"
    fields = msgspec.to_builtins(step.action)
    verb, control = fields.pop("do").capitalize().replace("_", "-"), step.screen.control(fields.get("control", 0))
    if control is None:
        return " ".join([verb, *map(str, fields.values())])
    if onto := step.screen.control(fields.pop("to", 0)):
        return f"{verb} {control.role} “{control.name}” to {onto.role} “{onto.name}”"
    given = "".join(f" “{value}” in" for name, value in fields.items() if name != "control")
    return f"{verb}{given} {control.role} “{control.name}”{f' ({control.context})' if control.context else ''}"
