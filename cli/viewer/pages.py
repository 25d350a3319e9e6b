"""From a template and its values to a page. Everything is escaped unless a template says otherwise."""

import math
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2

from readproof.cli.text.failures import masked
from readproof.cli.text.formatting import command
from readproof.cli.text.outcomes import confinement_words, percent
from readproof.cli.text.steps import action_words
from readproof.cli.viewer.cases import badge_of
from readproof.common.digests import digest_bytes
from readproof.common.errors import visible
from readproof.journal.ledger import dollars
from readproof.journal.reader import number
from readproof.journal.screen import render as screen_text

STATIC = Path(__file__).with_name("static")


def link(kind: str, name: str, **query: object) -> str:
    asked = urlencode({key: value for key, value in query.items() if value not in (None, "")}, errors="replace")
    return f"/{kind}/{quote(name, errors='replace')}{f'?{asked}' if asked else ''}"


def ticks(most: float) -> list[float]:
    """Round values from 0 to at least `most`."""
    unit = 10 ** math.floor(math.log10((most or 1) / 4))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= most)
    return [round(step * count, 9) for count in range(math.ceil((most or 1) / step) + 1)]


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), STATIC]),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_environment.globals |= {"link": link, "command": command, "ticks": ticks}
_environment.filters |= {
    "action": action_words,
    "confinement": confinement_words,
    "count": "{:,}".format,
    "dollars": dollars,
    "figure": number,
    "badge": badge_of,
    "masked": masked,
    "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    "percent": percent,
    "screen": screen_text,
    "slug": lambda text: digest_bytes(text.encode(errors="replace"))[:12],
    "zip": zip,
}


def render(template: str, **values: object) -> bytes:
    """Another tool's journal can hold half of a surrogate pair."""
    return visible(_environment.get_template(f"{template}.html").render(values)).encode(errors="replace")
