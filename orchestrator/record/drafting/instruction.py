"""The first draft of a recorded task's instruction."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from readproof.common.secrets import placeholder
from readproof.orchestrator.audit.advice import NewWrite
from readproof.orchestrator.audit.analysis.columns import Pinned
from readproof.orchestrator.audit.analysis.conditions import FORMATS, Conditional
from readproof.orchestrator.record.choices import Choice, templated
from readproof.orchestrator.record.steps import TICKED, RecordedStep, login_steps
from readproof.orchestrator.record.subjects import Subject, noun

_VERBS = {"insert": "Add", "update": "Change", "delete": "Delete"}


def draft_instruction(
    steps: Sequence[RecordedStep],
    subjects: Sequence[Subject],
    choices: Sequence[Choice],
    writes: Sequence[NewWrite],
    secrets: Collection[str],
) -> str:
    """As a template. It says what to enter and not how, but for the button that finishes."""
    hidden, login = {placeholder(name): name for name in secrets}, login_steps(steps)

    def quoted(text: str) -> str:
        return templated(text, hidden) if text in hidden else f'"{templated(text, hidden)}"'

    def entries() -> Iterator[str]:
        for index, one in list(enumerate(steps))[login:]:
            choice = next((choice for choice in choices if index in choice.steps), None)
            label = templated(choice.label if choice else one.label, hidden)
            if any(index in subject.choice.steps for subject in subjects) or (choice and index != choice.steps[0]):
                continue
            if choice:
                yield f'Set {label} to "{{{choice.name}}}".'
            elif one.step.upload is not None:
                yield f"Upload {quoted(one.step.upload)}."
            elif one.entered is not None and one.step.click is None:
                yield f"Set {label} to {quoted(one.entered)}." if one.entered else f"Empty {label}."
            elif one.entered is not None:
                yield f'Choose "{label}".'
            elif one.step.drag is not None:
                yield f'Drag "{label}" to {quoted(one.step.to or "")}.'
            elif one.role in TICKED and one.control:
                yield f'{"Untick" if "checked" in one.control.state else "Tick"} "{label}".'

    given = [f"{templated(one.label, {})} {quoted(one.entered)}" for one in steps[:login] if one.entered]
    how = f"with {' and '.join(given)}"
    match [one for one in steps[:login] if one.entered]:
        case [user, password] if password.role == "password":
            how = f"as {quoted(user.entered or '')} with the password {quoted(password.entered or '')}"
    picked = [index for subject in subjects for index in subject.choice.steps]
    values = [value for subject in subjects for value in subject.choice.recorded.values() if isinstance(value, str)]

    def clicked(indexes: Iterable[int]) -> list[str]:
        """Not a dialog's buttons, nor a label that names the record."""
        own = (steps[index] for index in indexes if steps[index].step.click is not None and steps[index].screen.url)
        plain = (one for one in own if one.entered is None and one.role not in TICKED)
        return [with_row(one) for one in plain if not any(value in one.label for value in values)]

    def with_row(one: RecordedStep) -> str:
        row = one.step.within if isinstance(one.step.within, str) and not subjects else ""
        return quoted(one.label) + (f" beside {quoted(row)}" if row else "")

    said = list(entries())
    first_entry = next((index for index in range(login, len(steps)) if steps[index].entered is not None), len(steps))
    # If no record was recognised, only the way to it says which one is meant.
    way = clicked(range(login, first_entry)) if not subjects and (writes[0].op != "insert" or not said) else []
    start = len(steps) - 1 if said else max(picked, default=len(steps))
    ending = clicked(range(start, len(steps))) if writes[0].op != "delete" or said else []
    sentences = [
        *([f"Log in {how}."] if given else []),
        _goal(subjects, writes),
        *([f"Use {', then '.join(way)}."] if way else []),
        *said,
        *_formats(writes),
        *([f"Finish with {', then '.join(ending)}."] if ending else []),
        *(f"If there is no such {subject.choice.label}, change nothing and stop." for subject in subjects[:1]),
    ]
    return "\n".join(sentences)


def _formats(writes: Sequence[NewWrite]) -> Iterator[str]:
    """What is expected of a rich text must be asked for, whichever keys or buttons did it."""
    for value in (value for write in writes for value in write.values.values()):
        match value:
            case Conditional({"html": dict(tags)}):
                pass
            case Pinned(str(template)):
                tags = dict(re.findall(r"<(\w+)>(?=(?:<\w+>)*(\{\w+\})</)", template))
            case _:
                continue
        yield from (f'Make all of "{text}" {FORMATS[tag]}.' for tag, text in tags.items() if tag in FORMATS)


def _goal(subjects: Sequence[Subject], writes: Sequence[NewWrite]) -> str:
    own = next((subject for subject in subjects if subject.save and subject.save.is_plain), None)
    others = " and ".join(_described(subject) for subject in subjects if subject is not own)
    op, thing = own.save.change.op if own and own.save else writes[0].op, noun(writes[0].table)
    what = _described(own) if own else f"a new {thing}" if op == "insert" else f"the {thing}"
    return f"{_VERBS[op]} {what}{f' for {others}' if others else ''}."


def _described(subject: Subject) -> str:
    (first, shown), *rest = subject.shown.items()
    details = ", ".join(f"{name.replace('_', ' ')}: {{{name}}}" for name, _ in rest)
    return f'the {subject.choice.label} {"of " * bool(shown.through)}"{{{first}}}"{f" ({details})" if details else ""}'
