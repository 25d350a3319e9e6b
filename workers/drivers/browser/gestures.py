"""What a recording holds of a person's work."""

from msgspec import Struct

from readproof.journal.screen import Screen
from readproof.journal.steps import PageAction


class Gesture(Struct, frozen=True, tag=True):
    """One thing that a person did, as the action that would do the same on that screen.

    Without an action, they typed the `address` of a page. It `replaces` some before it, as a drag does a click.
    """

    screen: Screen
    action: PageAction | None
    replaces: int = 0
    address: str = ""


class File(Struct, frozen=True, tag=True):
    """A file that a person chose to upload."""

    name: str
    content: bytes
