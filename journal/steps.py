"""The actions that an agent can take, and the step that records one."""

from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import DecodeError, Struct, json

from readproof.common.errors import InputError
from readproof.common.files import whole_lines
from readproof.journal.calls import ModelCall
from readproof.journal.folder import RolloutFolder
from readproof.journal.outcomes import AgentReport
from readproof.journal.screen import Screen

# The size of a desktop, and of a browser's page unless the experiment sets another.
WIDTH, HEIGHT = 1280, 720


class _Action(Struct, frozen=True, tag_field="do"):
    """An action. Each subclass's docstring is the help that a model is given, so changing it changes the prompt."""


class Click(_Action, frozen=True, tag="click"):
    """Click a control."""

    control: int


class DoubleClick(_Action, frozen=True, tag="double_click"):
    """Double-click a control."""

    control: int


class RightClick(_Action, frozen=True, tag="right_click"):
    """Right-click a control, to open its menu."""

    control: int


class Hover(_Action, frozen=True, tag="hover"):
    """Move the pointer onto a control, to see what appears."""

    control: int


class Drag(_Action, frozen=True, tag="drag"):
    """Drag a control, and drop it on the control that `to` numbers."""

    control: int
    to: int


class Upload(_Action, frozen=True, tag="upload"):
    """Give one of the listed files, by its name, to a file field or to a control that asks for a file."""

    control: int
    file: str


class Download(_Action, frozen=True, tag="download"):
    """Click a control that downloads a file. You are shown how the file begins, and can then upload it."""

    control: int


class Type(_Action, frozen=True, tag="type"):
    """Replace the text in a field."""

    control: int
    text: str


class Select(_Action, frozen=True, tag="select"):
    """Choose an option of a dropdown or list by its label."""

    control: int
    option: str


class Press(_Action, frozen=True, tag="press"):
    """Press a key, such as Enter, Tab or Escape."""

    key: str


class Scroll(_Action, frozen=True, tag="scroll"):
    """Scroll the page, when it says that there is more."""

    direction: Literal["up", "down"]


class Back(_Action, frozen=True, tag="back"):
    """Go back to the page before."""


class Reload(_Action, frozen=True, tag="reload"):
    """Load the page again, to see what the app holds now. Text that was typed and not saved is lost."""


class Wait(_Action, frozen=True, tag="wait"):
    """Wait a few seconds for the page to change."""


class Point(_Action, frozen=True, tag="point"):
    """Click at a place in the picture. Then, unless the text is empty, replace the text of the field there."""

    x: int
    y: int
    text: str = ""

    def check(self, width: int = WIDTH, height: int = HEIGHT) -> None:
        if not (0 <= self.x < width and 0 <= self.y < height):
            raise ValueError(f"that place is not on the screen, which is {width} by {height}")


class Done(_Action, frozen=True, tag="done"):
    """End the task: report saved if the change was saved, or stopped if you made no change."""

    report: AgentReport


class Call(_Action, frozen=True, tag="call"):
    """Carry out one of the harness's procedures."""

    procedure: str
    arguments: dict[str, str] = {}


# These need a page's own elements, so a surface that is only a picture does not have them.
DomAction = DoubleClick | RightClick | Hover | Drag | Upload | Download
PageAction = Click | Type | Select | Press | Scroll | Back | Reload | Wait | Point | DomAction
Action = PageAction | Done | Call


def name_of(action: type[Action]) -> str:
    return str(action.__struct_config__.tag)


def actions_offered(*, on_dom: bool, vision: bool) -> list[type[Action]]:
    """The actions that an agent is told of. It is told of each procedure by itself."""
    left_out = (Call, *(() if on_dom else get_args(DomAction)), *(() if vision else (Point,)))
    return [action for action in get_args(Action) if action not in left_out]


class AppRequest(Struct, frozen=True, omit_defaults=True):
    """A navigation or a write that a program sent to the app. `status` is None if no answer was seen.

    A navigation is `in_page` if no page was loaded for it, as when a single-page app changes its address.
    """

    method: str
    url: str
    status: int | None = None
    # The names and values in its body.
    fields: tuple[tuple[str, str], ...] = ()
    in_page: bool = False

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def answer(self) -> str:
        return "within the page" if self.in_page else str(self.status or "no answer")

    def in_full(self) -> str:
        fields = (f"{name}={json.encode(value).decode()}" for name, value in self.fields)
        return " ".join([self.method, self.url, "→", self.answer, *fields])


class Step(Struct, frozen=True):
    """One line of `steps.jsonl`, written before its action is taken. If that fails, the next screen says why.

    A program that drives the screen by itself takes no action through us. Its steps are written afterwards, with the
    `calls` that it made to a model and the `requests` that followed.

    `refused` is the message of a guard that kept the action from being taken. `procedure` names the procedure whose
    step this is, if the agent did not choose it.
    """

    number: int
    screen: Screen
    action: Action | None
    reason: str
    at_ms: int
    cost_usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    calls: tuple[ModelCall, ...] = ()
    requests: tuple[AppRequest, ...] = ()
    refused: str = ""
    procedure: str = ""


def read_steps(rollout: RolloutFolder) -> Iterator[Step]:
    for number, line in whole_lines(rollout.steps):
        try:
            yield json.decode(line, type=Step)
        except DecodeError as error:
            raise InputError(f"{rollout.steps} line {number} is damaged: {error}") from None
