"""The days on which providers have said that they shut models down. The price list has no such dates."""

import re
from datetime import date

_SHUTDOWNS = {
    date(2026, 7, 23): "computer-use-preview gpt-5-codex gpt-5.1-codex gpt-5.1-codex-max gpt-5.1-codex-mini "
    "gpt-5.2-codex gpt-5-chat-latest gpt-5.1-chat-latest",
    date(2026, 7, 28): "gemini-2.5-computer-use-preview-10-2025",
    date(2026, 8, 10): "gpt-5.2-chat-latest gpt-5.3-chat-latest",
    date(2026, 10, 23): "gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4.1-nano gpt-4o-2024-05-13 o1 o1-pro o3-mini o4-mini",
    date(2026, 11, 30): "claude-sonnet-4-5",
    date(2026, 12, 1): "gemini-2.5-flash gemini-2.5-pro",
    date(2026, 12, 11): "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
    date(2026, 12, 15): "gemini-4-argon",
    date(2027, 1, 14): "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
    date(2027, 1, 22): "claude-opus-4-5",
    date(2027, 4, 1): "gpt-5.1 gpt-5.3-codex gpt-5.4-nano",
    date(2027, 5, 7): "gemini-3.1-flash-lite",
}
_DAYS = {name: day for day, names in _SHUTDOWNS.items() for name in names.split()}
_NOTICE_DAYS = 60


def shutdown_warning(model: str, today: date) -> str | None:
    """For a model that is shut down or soon will be. A dated snapshot has its family's day, unless it has its own."""
    name = model.rpartition("/")[2]
    day = _DAYS.get(name) or _DAYS.get(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", name))
    if day is None or (day - today).days > _NOTICE_DAYS:
        return None
    if day > today:
        return f"{model} shuts down on {day}, and its runs cannot be repeated after that; choose a newer model"
    return f"{model} is past its shutdown date, {day}, so its provider may refuse it; choose a newer model"
