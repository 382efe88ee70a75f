"""A database's typed cells as times, and as the text that the readers of numbers and qualities take."""

import math
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tagcast.errors import UserError
from tagcast.times import SECOND, from_datetime, to_datetime

_LONGEST_TEXT = 256
_EARLIEST, _LATEST = 1e11, 1e13  # ms: 1973 to 2286. Databases write 1900 or 9999 for "no date"
_NO_DATE = ("infinity", "-infinity", "0000-00-00")


class Moment(NamedTuple):
    """A time, and its clock time as written if it names no zone."""

    time: int
    stamp: int | None = None


def as_number(cell: object) -> float:
    """NaN for text, which is read together with the rest of its column."""
    return float(cell) if isinstance(cell, int | float | Decimal) and math.isfinite(cell) else math.nan


def as_text(cell: object) -> str | None:
    """
    >>> [as_text(cell) for cell in (Decimal("4711.00"), " A7 ", True, b"\\x00", "", None)]
    ['4711', 'A7', 'true', 'false', None, None]
    """
    if isinstance(cell, bytes):  # MariaDB's BIT
        cell = bool(cell[0]) if cell in (b"\0", b"\1") else cell.decode(errors="replace")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        cell = int(cell)
    return None if cell is None else str(cell).strip()[:_LONGEST_TEXT] or None


def read_time(cell: object, zone: ZoneInfo | None) -> Moment | None:
    """None for no date. Raises ValueError for what is no time at all."""
    if isinstance(cell, int | float | Decimal):
        millis = float(cell) * (SECOND if cell < _EARLIEST else 1)
        if cell and not _EARLIEST < millis < _LATEST:
            raise ValueError
        return Moment(round(millis)) if cell else None
    if not isinstance(cell, datetime):
        text = as_text(cell)
        if text is None or text.startswith(_NO_DATE):
            return None
        cell = datetime.fromisoformat(text)
    as_written = from_datetime(cell.replace(tzinfo=UTC))
    if not _EARLIEST < as_written < _LATEST:
        return None
    if cell.tzinfo:
        return Moment(from_datetime(cell))
    if zone is None:
        raise UserError(f'times such as {cell} name no zone; set timezone on the connection, as in "Europe/Berlin"')
    return Moment(from_datetime(cell.replace(tzinfo=zone)), as_written)


def comes_twice(stamp: int | None, zone: ZoneInfo | None) -> bool:
    """Whether a clock time lies in the hour that the zone repeats in autumn."""
    if stamp is None or zone is None:
        return False
    moment = to_datetime(stamp).replace(tzinfo=zone)
    return moment.timestamp() < moment.replace(fold=1).timestamp()
