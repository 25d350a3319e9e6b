"""Credentials that an app or an agent needs. All that is stored or sent holds a placeholder instead."""

import html
import json
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

# Hiding a value of a letter or two wherever it occurs would leave nothing to read.
SHORTEST = 4
# The password of each database that readproof runs is this secret, followed by hexadecimal digits of its own.
DATABASE_PASSWORD = "READPROOF_DATABASE_PASSWORD"
DATABASE_DIGITS = 24


def placeholder(name: str) -> str:
    return f"<secret:{name}>"


def spellings(value: str) -> set[str]:
    """As it is, and as a form, an address, a page or JSON would write it."""
    in_form = quote_plus(value, safe="*").replace("~", "%7E")
    escaped = (json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    bare = html.escape(value, quote=False)
    marked_up = (bare, html.escape(value), bare.replace('"', "&#34;").replace("'", "&#39;"))
    return {value, in_form, quote(value, safe="!'()*"), quote(value), *marked_up, *escaped}


class Secrets:
    """A set of named secrets, which can be swapped for their placeholders in a text, and back."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self._placeholders = {text: placeholder(name) for name, value in values.items() for text in spellings(value)}
        # A placeholder stands for itself, so that hiding twice is harmless even where a value occurs in one.
        self._placeholders |= {text: text for text in map(placeholder, values)}
        known = "|".join(map(re.escape, sorted(self._placeholders, key=len, reverse=True)))
        start = values.get(DATABASE_PASSWORD)
        rest = f"(?:(?<={re.escape(start)})[0-9a-f]{{0,{DATABASE_DIGITS}}})?" if start else ""
        self._any = re.compile(f"({known}){rest}")

    def hide(self, text: str) -> str:
        return self._any.sub(lambda found: self._placeholders[found[1]], text) if self.values else text

    def reveal(self, text: str) -> str:
        return re.sub(r"<secret:(\w+)>", lambda found: self.values.get(found[1], found[0]), text)
