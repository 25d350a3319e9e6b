"""What a person typed or chose, and what another case could have in its place."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import count
from string import ascii_lowercase
from typing import Literal

from msgspec.structs import replace

from readproof.common.secrets import placeholder
from readproof.journal.snapshot import Change
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.record.replaying.saves import DISTINCT_CHARACTERS
from readproof.orchestrator.record.replaying.steps import RecordedStep, login_steps, with_texts
from readproof.workers.agents.replay import Script

# Half of them are held out, and a search needs six held-out cases to confirm a winner.
ROWS = 12
_MOST_TRIES = 3
# A letter or digit of a script that puts spaces between its words.
_SPACED = re.compile(r"(?![\u0e00-\u0e7f\u2e80-\u9fff])[^\W_]")
_EDITOR = re.compile(r"(?i)(text|source|code|markdown|html|visual) (editor|area)\b")
_NO_OPTION = re.compile(r"\W|$|(?i:please |select\b|choose\b)")


@dataclass
class Choice:
    """Something that can differ between cases, with the parameters that it had in the recording.

    Each of `ways` is a list of other values for them. The first way whose first value works is used.
    """

    kind: Literal["typed", "chosen", "picked"]
    label: str
    steps: tuple[int, ...]
    recorded: Parameters
    ways: list[list[Parameters]]
    others: list[Parameters] = field(default_factory=list)
    # The steps that enter something in a picked record's own row.
    near: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return next(iter(self.recorded))


def ways_among(others: list[Parameters]) -> list[list[Parameters]]:
    return [others[start:] for start in range(min(len(others), _MOST_TRIES))]


def parameter_name(words: str, taken: Collection[str], prefix: str = "") -> str:
    """A word for a label or a column. If that is taken, it gets the prefix, or else a number."""
    name = "_".join(re.findall(r"[^\W_]+", words.lower())[:4]) or "value"
    options = (name, f"{prefix}_{name}" if prefix else name)
    numbered = (f"{name}_{number}" for number in count(2))
    return next((one for one in options if one not in taken), None) or next(n for n in numbered if n not in taken)


def entered_choices(
    steps: Sequence[RecordedStep], others: Sequence[Choice], secrets: Collection[str], record: Change
) -> list[Choice]:
    """One for each value that is no part of logging in or of the `others`. One that is typed twice is one choice."""
    taken = {*secrets, *(name for other in others for name in other.recorded)}
    claimed, found = {index for other in others for index in other.steps}, list[Choice]()
    for index, one in list(enumerate(steps))[login_steps(steps) :]:
        if index in claimed or not (text := one.entered) or any(placeholder(name) in text for name in secrets):
            continue
        is_typed = one.step.type is not None
        twin = next((c for c in found if c.kind == "typed" and c.recorded[c.name] == text), None)
        if twin and is_typed and (len(text) > DISTINCT_CHARACTERS and not text.isdigit()):
            twin.steps += (index,)
            continue
        label = _field_label(one, record) if one.step.click is None else _group_label(steps, index)
        taken.add(name := parameter_name("text" if is_sentence(label) else label, taken, "new"))
        if is_typed:
            ways: list[list[Parameters]] = [[{name: other} for other in way] for way in other_texts(text)]
        else:
            ways = ways_among([{name: other} for other in _other_options(one) if other != text])
        found.append(Choice("typed" if is_typed else "chosen", label, (index,), {name: text}, ways))
    return found


def _field_label(one: RecordedStep, record: Change) -> str:
    """A search box or an editor is labelled as a tool, so the column has to say what its text is to the record."""
    is_tool = one.searches or _EDITOR.search(one.label)
    columns = (column for column, value in (record.new or {}).items() if is_tool and value == one.entered)
    # Help often stands inside a label, after its colon.
    name, _, rest = one.label.partition(": ")
    return next(columns, name if is_sentence(rest) else one.label)


def is_sentence(label: str) -> bool:
    return len(label.split()) > 3 and label.endswith((".", "?", "!"))


def _group_label(steps: Sequence[RecordedStep], index: int) -> str:
    """An option is named by the control that opened its list, and a radio button by its group."""
    one = steps[index]
    words = steps[index - 1].label if one.role != "radio" else one.control.context if one.control else ""
    return words if 0 < len(words) <= 40 and (one.entered or "") not in words else "Choice"


def _other_options(one: RecordedStep) -> list[str]:
    assert one.control
    if one.step.select is not None:
        labels = list(one.control.options)
    else:
        alike = [c for c in one.screen.controls if c.role == one.role and "disabled" not in c.state]
        labels = [c.name for c in alike if c.context == one.control.context or one.role != "radio"]
    return [label for label in labels if not _NO_OPTION.match(label)]


def other_texts(text: str) -> Iterator[list[str]]:
    """Lists of texts of the same shape, so that a form which took this one is likely to take them."""
    numbers = range(1, ROWS)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d(T\d\d:\d\d)?", text):
            day = date.fromisoformat(text[:10])
            yield from ([f"{day + timedelta(sign * n)}{text[10:]}" for n in numbers] for sign in (1, -1))
            return
        if re.fullmatch(r"\d\d:\d\d", text):
            moment = datetime.strptime(text, "%H:%M")
            yield from ([f"{moment + timedelta(minutes=step * n):%H:%M}" for n in numbers] for step in (15, -30))
            return
    if email := re.fullmatch(r"(\S+)(@\S+)", text):
        yield [f"{email[1]}{n + 1}{email[2]}" for n in numbers]
        return
    if runs := list(re.finditer(r"\d{1,15}", text)):
        run = runs[0] if re.fullmatch(r"-?\d+[.,]\d+", text) else runs[-1]
        for sign in (1, -1):
            values = (
                str(value).zfill(len(run[0]) * run[0].startswith("0"))
                for n in numbers
                if (value := int(run[0]) + sign * n) > 0
            )
            if way := [text[: run.start()] + value + text[run.end() :] for value in values]:
                yield way
        return
    gap = " " if " " in text.strip() else ""
    body, end = re.fullmatch(r"(.*?)([.!?]*\s*)", text, re.S).groups()  # type: ignore[union-attr]
    yield [f"{body}{gap}{n + 1}{end}" for n in numbers]
    # For a field that takes only letters, and no more of them.
    yield [f"{body[:-1]}{letter}{end}" for letter in ascii_lowercase if letter != body[-1:].lower()][: ROWS - 1]


def templated(text: str, names: Mapping[str, str]) -> str:
    """The text as a template, with a parameter wherever the value that `names` gives it for stands as whole words."""
    values = "|".join(map(whole_words, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"
    parts = re.split(f"({values})", text)
    return "".join(
        f"{{{names[part]}}}" if i % 2 else part.replace("{", "{{").replace("}", "}}") for i, part in enumerate(parts)
    )


def whole_words(text: str) -> str:
    """The pattern that finds a text, but not inside a longer word, number or date."""
    start = r"(?<![^\W_])(?<!\d[-/.:])" if _SPACED.match(text[:1]) else ""
    end = r"(?![^\W_])(?![-/.:]\d)" if _SPACED.match(text[-1:]) else ""
    return start + re.escape(text) + end


def as_script(steps: Sequence[RecordedStep], choices: Sequence[Choice], secrets: Collection[str]) -> Script:
    """With each choice's parameters in its own steps, and in later labels that repeat what was typed."""
    script, hidden = [], {placeholder(name): name for name in secrets}
    for index, one in enumerate(steps):
        own = next((choice for choice in choices if index in choice.steps), None)
        repeated = {
            text: choice.name
            for choice in choices
            if choice.kind == "typed" and choice.steps[0] < index and one.step.into is None and one.step.among is None
            if len(text := str(choice.recorded[choice.name])) > DISTINCT_CHARACTERS
        }
        in_picks = [choice for choice in choices if choice.kind == "picked" and index in (*choice.steps, *choice.near)]
        shown = {v: k for choice in in_picks for k, v in choice.recorded.items() if isinstance(v, str)}
        names = repeated | shown | hidden
        step = with_texts(one.step, lambda text: templated(text, names))  # noqa: B023 - it is called at once
        if own and own.kind != "picked":
            key = next(key for key in ("type", "select", "click") if getattr(step, key) is not None)
            step = replace(step, **{key: f"{{{own.name}}}"})
        script.append(step)
    return tuple(script)
