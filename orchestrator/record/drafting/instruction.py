"""The first draft of a recorded task's instruction."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from readproof.common.secrets import placeholder
from readproof.orchestrator.audit.advice import NewWrite
from readproof.orchestrator.audit.analysis.columns import Pinned
from readproof.orchestrator.audit.analysis.conditions import FORMATS, Conditional
from readproof.orchestrator.record.replaying.choices import Choice, is_sentence, templated
from readproof.orchestrator.record.replaying.steps import TICKED, RecordedStep, login_steps
from readproof.orchestrator.record.replaying.subjects import Subject, noun

_VERBS = {"insert": "Add", "update": "Change", "delete": "Delete"}
_ANY_FILE = re.compile(r"(?i)((choose|select|upload|browse)\W*)?(an? )?(files?)?")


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

    formats = _formats(writes)
    # A new record that is reached by its name, as in a wiki, has no field for that name.
    names = [c for c in choices if c.kind == "typed" and all(steps[i].searches for i in c.steps)]
    names = [c for c in names if writes[0].op == "insert" and c.label != steps[c.steps[0]].label][:1]

    def entries() -> Iterator[str]:
        for index, one in list(enumerate(steps))[login:]:
            choice = next((choice for choice in choices if index in choice.steps), None)
            label = templated(choice.label if choice else one.label, hidden)
            if any(index in subject.choice.steps for subject in subjects) or (choice and index != choice.steps[0]):
                continue
            if choice and choice not in names:
                look = formats.pop(value := f"{{{choice.name}}}", "")
                yield f'Set {_field(label)} to "{value}"{look and f", and make all of it {look}"}.'
            elif choice:
                continue
            elif one.step.upload is not None:
                purpose = _kept_as(one.step.upload, writes) if _ANY_FILE.fullmatch(label) else label
                yield f"Upload {quoted(one.step.upload)}{purpose and f' as {_field(purpose)}'}."
            elif one.entered is not None and one.step.click is None:
                yield f"Set {_field(label)} to {quoted(one.entered)}." if one.entered else f"Empty {_field(label)}."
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
    enters = bool(said or names)
    first_entry = next((index for index in range(login, len(steps)) if steps[index].entered is not None), len(steps))
    # If no record was recognised, only the way to it says which one is meant.
    way = clicked(range(login, first_entry)) if not subjects and (writes[0].op != "insert" or not enters) else []
    start = len(steps) - 1 if enters else max(picked, default=len(steps))
    ending = clicked(range(start, len(steps))) if writes[0].op != "delete" or enters else []
    goal = _goal(subjects, writes, steps[login:], names)
    if ending and not enters and writes[0].op == "update" and len(subjects) == 1:
        # The buttons are all that says what the change is.
        goal, ending = f"Use {', then '.join(ending)} on {_described(subjects[0])}.", []
    sentences = [
        *([f"Log in {how}."] if given else []),
        goal,
        *([f"Use {', then '.join(way)}."] if way else []),
        *said,
        *(f'Make all of "{text}" {look}.' for text, look in formats.items()),
        *([f"Finish with {', then '.join(ending)}."] if ending else []),
        *(f"If there is no such {subject.choice.label}, change nothing and stop." for subject in subjects[:1]),
    ]
    return "\n".join(sentences)


def _field(label: str) -> str:
    """A label stands as it is. The name of a column or of an unlabelled field, such as `@note`, is put into words."""
    if is_sentence(label):
        return f'the field "{label}"'
    is_name = re.fullmatch(r"[@_:]*[a-z][a-z0-9_]*", label)
    return f"the {' '.join(re.findall('[a-z0-9]+', label))}" if is_name else label


def _kept_as(file: str, writes: Sequence[NewWrite]) -> str:
    """What the app calls an uploaded file, if it keeps a record of its own for that."""
    for write in writes[1:]:
        if noun(write.table) != "file" and any(file in str(value) for value in write.values.values()):
            return noun(write.table)
    return ""


def _formats(writes: Sequence[NewWrite]) -> dict[str, str]:
    """How each rich text is expected to look. That must be asked for, whichever keys or buttons did it."""
    looks: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for value in (value for write in writes for value in write.values.values()):
        match value:
            case Conditional({"html": dict(tags)}):
                pass
            case Pinned(str(template)):
                tags = dict(re.findall(r"<(\w+)>(?=(?:<\w+>)*(\{\w+\})</)", template))
            case _:
                continue
        for tag in (tag for tag in tags if tag in FORMATS):
            looks[tags[tag]][FORMATS[tag]] = None
    return {text: " and ".join(look) for text, look in looks.items()}


def _goal(
    subjects: Sequence[Subject], writes: Sequence[NewWrite], steps: Sequence[RecordedStep], names: Sequence[Choice]
) -> str:
    own = next((subject for subject in subjects if subject.save and subject.save.is_plain), None)
    others = " and ".join(_described(subject) for subject in subjects if subject is not own)
    op, thing = own.save.change.op if own and own.save else writes[0].op, noun(writes[0].table)
    if op == "insert":
        # Where a record is of several tables, the one that was clicked by name says which kind is meant.
        clicked = {one.label.casefold() for one in steps if one.step.click is not None}
        kinds = (noun(write.table) for write in writes if write.op == "insert")
        thing = next((kind for kind in kinds if kind in clicked), thing)
    what = _described(own) if own else f"a new {thing}" if op == "insert" else f"the {thing}"
    named = "".join(f' with {_field(choice.label)} "{{{choice.name}}}"' for choice in names)
    is_child = op == "insert" and any(subject.table == writes[0].table for subject in subjects)
    return f"{_VERBS[op]} {what}{named}{others and (' under ' if is_child else ' for ') + others}."


def _described(subject: Subject) -> str:
    (first, shown), *rest = subject.shown.items()
    details = ", ".join(f"{name.replace('_', ' ')}: {{{name}}}" for name, _ in rest)
    return f'the {subject.choice.label} {"of " * bool(shown.through)}"{{{first}}}"{f" ({details})" if details else ""}'
