"""Reading a stored value as a moment, and telling whether it falls within a rollout."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from readproof.journal.conditions import ANY_ZONE, Clock
from readproof.scorer.judging.values.spellings import number

_ALL_ZONES = [timezone(timedelta(minutes=15 * quarters)) for quarters in range(-12 * 4, 14 * 4 + 1)]
# In seconds, these are the years 1973 to 5138. A larger number counts in a finer unit.
_UNIX_TIMES = (1e8, 1e11)


def moment(value: object, form: str = "") -> datetime | None:
    """By a `strptime` format, or else as ISO 8601, as the digits `YYYYMMDD[hhmmss]`, or as Unix time."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    try:
        if form:
            return datetime.strptime(text, form)
        if (count := number(text)) is None:
            return datetime.fromisoformat(text[:11] + text[11:].replace(" ", "").replace("UTC", "Z"))
        if len(text.partition(".")[0]) in (8, 14):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    except (ValueError, re.error):
        return None
    seconds = (float(count) / 1000**power for power in range(4))
    return next((datetime.fromtimestamp(one, UTC) for one in seconds if _UNIX_TIMES[0] <= one < _UNIX_TIMES[1]), None)


def is_on_time(clock: Clock, value: object) -> bool:
    if (found := moment(value, clock.format)) is None:
        return False
    if clock.during is None:
        return True
    zones = _ALL_ZONES if clock.timezone == ANY_ZONE else [ZoneInfo(clock.timezone)]
    try:
        return any(_is_within(found, zone, clock, *clock.during) for zone in zones)
    except OverflowError:
        return False


def _is_within(found: datetime, zone: tzinfo, clock: Clock, start: datetime, end: datetime) -> bool:
    slack = timedelta(seconds=clock.tolerance)
    start, end = start - slack, end + slack
    # By the calendar of that zone, so that a change to summer time in between makes no difference.
    local = (found.astimezone(zone) if found.tzinfo else found.replace(tzinfo=zone)) - timedelta(clock.days)
    if clock.unit == "today":
        return start.astimezone(zone).date() <= local.date() <= end.astimezone(zone).date()
    if not (found.second or found.microsecond):
        # The app may keep only whole minutes.
        start = start.replace(second=0, microsecond=0)
    # When clocks go back, an hour's times come twice.
    return any(start <= local.replace(fold=fold).astimezone(UTC) <= end for fold in (0, 1))
