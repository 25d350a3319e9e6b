"""What an agent sees."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct, json

# A driver puts one of these sentences in the note of a screen that does not show everything yet.
MORE_BELOW = "There is more below; scroll down to see it."
STILL_LOADING = "The page is still loading; wait to see more."

MASK = "••••••••"
# The role of words that were read from a picture, which may or may not be a control.
TEXT = "text"


class Control(Struct, frozen=True, omit_defaults=True):
    """A numbered element that an agent can act on. `context` is the text of the table row or group around it.

    A script may also find it by its `alias`: a field's placeholder or name in the page, or a control's visible words.
    """

    index: int
    role: str
    name: str
    value: str = ""
    state: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    context: str = ""
    alias: str = ""

    @property
    def description(self) -> str:
        return f"control {self.index} ({self.role} {_quoted(clip(self.name, 60))})"


class Screen(Struct, frozen=True, omit_defaults=True):
    """One observation of the app. `url` leaves out the origin, which differs between instances.

    `error` is why the last action failed. `png` is the screenshot under --vision, which is not stored with the step.
    `files` can be uploaded, and `blocked` are the origins that the page has tried to reach since the last screen.
    """

    url: str
    title: str
    text: str
    controls: tuple[Control, ...] = ()
    note: str = ""
    error: str = ""
    png: bytes = b""
    files: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()

    @property
    def is_blank(self) -> bool:
        """Whether nothing was read of it, as of a display that a program drives by itself."""
        return not (self.url or self.title or self.text or self.controls or self.error)

    def control(self, index: int) -> Control | None:
        return next((control for control in self.controls if control.index == index), None)


def render(screen: Screen) -> str:
    """A screen as text, for a model or a person."""
    lines = [f"The last action failed: {screen.error}"] if screen.error else []
    if screen.title or screen.url:
        lines.append(f"Page: {screen.title} ({screen.url})")
    lines += [*_text_lines(screen), "", "Controls:"]
    lines += [_render_control(control) for control in screen.controls] or ["(none)"]
    if screen.files:
        lines.append(f"Files that you can upload: {_quoted(screen.files)}")
    if screen.blocked:
        lines.append(f"Blocked, since they are not part of the app: {', '.join(screen.blocked)}")
    return "\n".join([*lines, screen.note] if screen.note else lines)


def clip(text: str, size: int) -> str:
    """Cut between words where there are any, since a scrubber does not know half of a name."""
    if len(text) <= size:
        return text
    return text[: size + 1].rpartition(" ")[0] or text[:size]


def _text_lines(screen: Screen) -> Iterator[str]:
    """A table's row that is given whole beside its control is not paid for twice."""
    rows = {control.context for control in screen.controls if " | " in control.context}
    for repeated, group in groupby(screen.text.split("\n"), rows.__contains__):
        lines = list(group)
        count = "1 row" if len(lines) == 1 else f"{len(lines)} rows"
        yield from [f"({count}, given under Controls)"] if repeated else lines


def _render_control(control: Control) -> str:
    parts = (
        f"[{control.index}] {control.role} {_quoted(control.name)}",
        control.value and f"value={_quoted(control.value)}",
        control.options and f"options={_quoted(control.options)}",
        control.state and f"({', '.join(control.state)})",
        control.context and f"in: {control.context}",
    )
    return " ".join(part for part in parts if part)


def _quoted(value: object) -> str:
    return json.encode(value).decode()
