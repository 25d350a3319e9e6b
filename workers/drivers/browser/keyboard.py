"""A tab's keyboard."""

import re
from typing import Literal

from playwright.async_api import Page

from readproof.workers.drivers.keys import NAMED, Chord

SELECT_ALL = Chord(("Control",), "a")
# Of a longer text, only this many characters at its end are typed key by key. The rest is pasted.
MOST_KEYS = 64
# On a Mac, these need the Command key.
_EDITING_KEYS = frozenset("acvxz")


class Keyboard:
    """The keys of one page, which act on whatever has the focus there."""

    def __init__(self, page: Page) -> None:
        self._keys = page.keyboard
        self._held: list[str] = []

    async def press(self, chord: Chord) -> None:
        if not (chord.key in NAMED or chord.key.isascii()):
            await self._keys.insert_text(chord.key)
            return
        edits = chord.modifiers == ("Control",) and chord.key in _EDITING_KEYS
        key = chord.key.upper() if "Shift" in chord.modifiers and len(chord.key) == 1 else chord.key
        for name in ("ControlOrMeta", key) if edits else (*chord.modifiers, key):
            self._held.append(name)
            await self._keys.down(name)
        await self.release()

    async def release(self) -> None:
        """A dialog that opens on a key ends the action with that key still down."""
        while self._held:
            await self._keys.up(self._held.pop())

    async def clear(self) -> None:
        """An editor keeps a selection of its own, and follows only the keyboard for certain."""
        await self.press(SELECT_ALL)
        await self._keys.press("Backspace")

    async def replace_text(self, text: str, field: Literal["input", "textarea", "editor"], *, hears_keys: bool) -> None:
        """Unless the field is an editor, its text is already selected."""
        if field == "editor":
            await self.clear()
        elif not text:
            await self._keys.press("Backspace")
        elif not hears_keys:
            await self._keys.insert_text(text)
            return
        for part in re.split(r"(\r?\n|\t)", text):
            if part.endswith("\n") and field == "editor":
                await self._keys.press("Enter")
            elif part.endswith(("\n", "\t")):
                # As keys, these would send the form or leave the field.
                await self._keys.insert_text(part[-1] if field != "input" else " ")
            else:
                if pasted := part[:-MOST_KEYS]:
                    await self._keys.insert_text(pasted)
                await self._keys.type(part[-MOST_KEYS:])
