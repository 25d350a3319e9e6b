"""From the words and boxes in a picture to a screen: lines of text, and numbered things to click."""

from collections.abc import Sequence
from dataclasses import dataclass

from readproof.journal.screen import TEXT, Control, Screen, clip

MAX_CONTROLS = 300
# How far from a box its label may stand, in pixels.
_NEAR = 24


@dataclass(frozen=True)
class Box:
    """A rectangle in a picture, in pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def middle(self) -> tuple[int, int]:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2

    def holds(self, other: "Box") -> bool:
        return self.left <= other.middle[0] <= self.right and self.is_level_with(other)

    def is_level_with(self, other: "Box") -> bool:
        return self.top <= other.middle[1] <= self.bottom


@dataclass(frozen=True)
class Words:
    """A run of words, and where it stands in the picture."""

    text: str
    box: Box


def lay_out(words: Sequence[Words], boxes: Sequence[Box]) -> tuple[Screen, dict[int, tuple[int, int]]]:
    """With the point to click for each control. A field takes the place of its label and of what it holds."""
    fields = dict(filter(None, (_field(box, words) for box in boxes)))
    controls: list[Control] = []
    points = {}
    lines = _lines([word for word in words if not any(box.holds(word.box) for box in fields.values())])
    for line in lines:
        for word in line[: MAX_CONTROLS - len(controls)]:
            index = len(controls) + 1
            if box := fields.get(word):
                value = " ".join(_text(inner) for inner in _lines([w for w in words if box.holds(w.box)]))
                controls.append(Control(index, "textbox", word.text, value))
            else:
                context = clip(_text(line), 300) if len(line) > 1 else ""
                controls.append(Control(index, TEXT, word.text, context=context))
            points[index] = (box or word.box).middle
    return Screen("", "", "\n".join(map(_text, lines)), tuple(controls)), points


def _field(box: Box, words: Sequence[Words]) -> tuple[Words, Box] | None:
    """A box with a label above it or before it. One with several things on a line is a table or a panel."""
    if any(len(line) > 1 for line in _lines([word for word in words if box.holds(word.box)])):
        return None
    for word in words:
        label = word.box
        above = abs(label.left - box.left) <= _NEAR / 2 and -4 <= box.top - label.bottom <= _NEAR
        before = box.is_level_with(label) and -4 <= box.left - label.right <= _NEAR
        if above or before:
            return word, box
    return None


def _lines(words: Sequence[Words]) -> list[list[Words]]:
    lines: list[list[Words]] = []
    for word in sorted(words, key=lambda word: word.box.middle[1]):
        if lines and lines[-1][0].box.is_level_with(word.box):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.box.left) for line in lines]


def _text(line: Sequence[Words]) -> str:
    return " | ".join(word.text for word in line)
