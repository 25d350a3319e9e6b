"""The first draft of a recorded task's instruction."""

from collections.abc import Collection, Iterator, Sequence

from readproof.common.secrets import placeholder
from readproof.orchestrator.audit.advice import NewWrite
from readproof.orchestrator.record.choices import Choice, templated
from readproof.orchestrator.record.steps import TICKED, RecordedStep, login_steps
from readproof.orchestrator.record.subjects import Subject, noun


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
    buttons = [one for one in steps[login:] if one.step.click is not None and one.screen.url]
    ending = [f"Finish with {quoted(buttons[-1].label)}."] if buttons and buttons[-1].sends else []
    named_after = any(len(steps) - 1 in subject.choice.steps for subject in subjects)
    sentences = [
        *([f"Log in {how}."] if given else []),
        _goal(subjects, writes),
        *entries(),
        *([] if writes[0].op == "delete" or (named_after and not _is_bare(buttons, subjects)) else ending),
        *(f"If there is no such {subject.choice.label}, change nothing and stop." for subject in subjects[:1]),
    ]
    return "\n".join(sentences)


def _is_bare(buttons: Sequence[RecordedStep], subjects: Sequence[Subject]) -> bool:
    """Whether the last button's label is the same whichever record it stands beside."""
    values = (str(value) for subject in subjects for value in subject.choice.recorded.values())
    return bool(buttons) and not any(value in buttons[-1].label for value in values)


def _goal(subjects: Sequence[Subject], writes: Sequence[NewWrite]) -> str:
    own = next((subject for subject in subjects if subject.save and subject.save.is_plain), None)
    others = " and ".join(_described(subject) for subject in subjects if subject is not own)
    write = writes[0]
    verb = {"insert": "Add", "update": "Change", "delete": "Delete"}[
        own.save.change.op if own and own.save else write.op
    ]
    thing = noun(write.table)
    what = _described(own) if own else f"a new {thing}" if write.op == "insert" else f"the {thing}"
    return f"{verb} {what}{f' for {others}' if others else ''}."


def _described(subject: Subject) -> str:
    (first, shown), *rest = subject.shown.items()
    details = ", ".join(f"{name.replace('_', ' ')}: {{{name}}}" for name, _ in rest)
    return f'the {subject.choice.label} {"of " * bool(shown.through)}"{{{first}}}"{f" ({details})" if details else ""}'
