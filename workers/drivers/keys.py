"""The keys that an agent can press, by the names that web pages know them by."""

from dataclasses import dataclass

MODIFIERS = ("Alt", "Control", "Meta", "Shift")
NAMED = frozenset({
    *MODIFIERS, "Backspace", "Tab", "Enter", "Escape", "Space", "PageUp", "PageDown", "End", "Home", "ArrowLeft",
    "ArrowUp", "ArrowRight", "ArrowDown", "Insert", "Delete", *(f"F{number}" for number in range(1, 13)),
})  # fmt: skip
_SPELLINGS = {name.lower(): name for name in NAMED} | {"ctrl": "Control", "esc": "Escape", "return": "Enter"}


@dataclass(frozen=True)
class Chord:
    """A key with the modifiers that are held for it. `key` is one of `NAMED`, or a character."""

    modifiers: tuple[str, ...]
    key: str

    @classmethod
    def parse(cls, text: str) -> "Chord":
        """Such as `Enter` or `Control+a`. Raises `ValueError`."""
        *held, key = [*text[:-1].split("+")[:-1], "+"] if text == "+" or text.endswith("++") else text.split("+")
        modifiers = tuple(_SPELLINGS.get(name.lower(), name) for name in held)
        key = "Space" if key == " " else _SPELLINGS.get(key.lower(), key)
        if not set(modifiers) <= set(MODIFIERS) or not (key in NAMED or (len(key) == 1 and key.isprintable())):
            raise ValueError(f"there is no key {text[:40]!r}; give one such as Enter, ArrowDown or Control+a")
        return cls(modifiers, key)
