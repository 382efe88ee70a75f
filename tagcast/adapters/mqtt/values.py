"""From bytes to JSON, and from JSON to tagcast's values and times."""

import codecs
import math
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import from_json

from tagcast.config.kinds.mqtt import TimeUnit

MOST_BYTES = 1 << 20
LONGEST_TEXT = 256

# "007" and "24E101" are heat ids, and so is a whole number too long for a float to hold.
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|(?:0|[1-9]\d{0,14})(?:e\d+|[eE][-+]\d+)?)", re.ASCII)
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "null", "nan", "-nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"), math.nan
)
_STEP = re.compile(r'\.?([^.\[\]]+)|\[(-?\d{1,9})\]|\["([^"]*)"\]')
_UNITS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_EARLIEST, _LATEST = 1e11, 1e13  # 1973 to 2286: a stamp in the wrong unit falls outside
ABSENT: Any = object()

JsonPath = tuple[str | int, ...]


class MalformedMessage(ValueError):
    """A message, or a part of one, that cannot be used. The text says why."""


def load(payload: bytes) -> Any:
    """The JSON in a payload; a bare value comes back as its text."""
    if len(payload) > MOST_BYTES:
        raise MalformedMessage(f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    payload = payload.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")
    try:
        return from_json(payload) if payload[:1] in (b"{", b"[", b'"') else payload.decode()
    except ValueError:
        raise MalformedMessage("it is not valid JSON or UTF-8 text, or is nested more than 200 deep") from None


def to_value(raw: Any) -> float | str:
    """A finite number, text, or NaN for no value.

    >>> [to_value(raw) for raw in (7, True, "71.4", "H-204", "007", "Infinity", None)]
    [7.0, 1.0, 71.4, 'H-204', '007', nan, nan]
    """
    if isinstance(raw, str):
        if len(raw) > LONGEST_TEXT:
            raise MalformedMessage(f"its value is longer than {LONGEST_TEXT} characters")
        raw = raw.strip()
        if not _NUMBER.fullmatch(raw):
            return _WORDS.get(raw.lower(), str(raw))
    elif raw is None:
        return math.nan
    try:
        number = float(raw)
    except OverflowError:
        return math.nan
    except TypeError:
        raise MalformedMessage("its value is a list or an object; point path at one value inside it") from None
    return number if math.isfinite(number) else math.nan


def to_time(raw: Any, unit: TimeUnit, zone: ZoneInfo | None = None) -> int:
    """Milliseconds since 1970, from ISO 8601 text or from a number in the given unit.

    >>> to_time("2023-11-14T22:13:20.25Z", "s"), to_time(1700000000.25, "s")
    (1700000000250, 1700000000250)
    """
    if isinstance(raw, str) and (":" in raw or not _is_number(raw)):
        return _from_text(raw, zone)
    try:
        millis = float(raw) * _UNITS[unit]
    except (TypeError, OverflowError):
        raise MalformedMessage("its time stamp is neither a number nor text") from None
    if not _EARLIEST <= millis <= _LATEST:
        raise MalformedMessage(f"its time stamp {float(raw):.0f} is no likely date in {unit} since 1970; set time_unit")
    return round(millis)


def local_time(raw: Any) -> int | None:
    """For a usable stamp that names no zone: its clock time as written, taken as UTC. No setting changes that."""
    if not isinstance(raw, str) or _is_number(raw):
        return None
    moment = datetime.fromisoformat(raw)
    return None if moment.tzinfo else round(moment.replace(tzinfo=UTC).timestamp() * 1000)


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


@lru_cache(maxsize=256)  # the tags of one scan share their stamp
def _from_text(text: str, zone: ZoneInfo | None) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise MalformedMessage(f"its time stamp {text[:40]!r} is not like 2024-03-11T06:30:00Z") from None
    if moment.tzinfo is None:
        if zone is None:
            raise MalformedMessage(f"its time stamp {text[:40]!r} names no zone; set timezone on the connection")
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise MalformedMessage(f"its time stamp {text[:40]!r} falls in a clock change; have the source send UTC")
    millis = round(moment.timestamp() * 1000)
    if not 0 <= millis <= _LATEST:
        raise MalformedMessage(f"its time stamp {text[:40]!r} is no likely date; check the source's clock")
    return millis


def parse_path(text: str) -> JsonPath:
    """The keys and positions in a path.

    >>> parse_path('data.readings[0]["a.b"]')
    ('data', 'readings', 0, 'a.b')
    """
    text = text.removeprefix("$.")
    steps = list(_STEP.finditer(text))
    if not steps or sum(len(step[0]) for step in steps) != len(text):
        raise ValueError(f'expected a path such as data.readings[0].v or data["a.b"], got {text!r}')
    return tuple(int(step[2]) if step[2] else step[1] or step[3] for step in steps)


def follow(document: Any, path: JsonPath) -> Any:
    """What lies at the end of the path, or ABSENT."""
    try:
        for step in path:
            if isinstance(document, str):
                return ABSENT
            document = document[step]
    except (LookupError, TypeError):
        return ABSENT
    return document
