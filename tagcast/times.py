"""Time as tagcast keeps it: whole milliseconds, since 1970 UTC for instants."""

import re
from datetime import UTC, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = -(2**60)  # before every real time, with room to subtract from it

_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1}
_DURATION = re.compile(r"\s*(\d{1,12}(?:\.\d{1,9})?)\s*(ms|s|min|h|d)\s*")
_LONGEST = 3660 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration(text: object) -> int:
    """Milliseconds in a duration.

    >>> parse_duration("1.5min")
    90000
    """
    found = _DURATION.fullmatch(text) if isinstance(text, str) else None
    if not found:
        raise ValueError(f'expected a duration such as "90s" or "2h" (units ms, s, min, h, d), got {text!r}')
    millis = round(float(found[1]) * _UNITS[found[2]])
    if millis > _LONGEST:
        raise ValueError(f"expected a duration of at most ten years, got {text!r}")
    return millis


def format_duration(millis: float) -> str:
    """A duration for people, which `parse_duration` also reads.

    >>> format_duration(90 * MINUTE), format_duration(2 * DAY), format_duration(0)
    ('90min', '2d', '0s')
    """
    for unit, size in _UNITS.items():
        if millis >= size and (millis % size == 0 or millis >= 10 * size):
            return f"{millis / size:.0f}{unit}" if millis % size == 0 else f"{millis / size:.1f}{unit}"
    return "0s"


def from_datetime(moment: datetime) -> int:
    """A moment without a zone is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return round((aware - _EPOCH) / timedelta(milliseconds=1))


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=int(time))


def parse_time(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))


def format_time(time: int) -> str:
    """ISO 8601 in UTC.

    >>> format_time(1710115200000)
    '2024-03-11T00:00:00Z'
    """
    return to_datetime(time).isoformat(timespec="milliseconds" if time % SECOND else "seconds").replace("+00:00", "Z")
