"""From a database's cells to tagcast's values, times and qualities. Each cell is judged alone, so that a row reads
the same in every poll."""

import math
import re
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from tagcast.adapters.files.cells import words
from tagcast.errors import UserError
from tagcast.times import SECOND, from_datetime

# "007" and "24E101" are heat ids. "1,234" could be over a thousand, so it stays text.
_NUMBER = re.compile(
    r"(?:[<>]=?|[≤≥])? ?([-+]?(?:0|[1-9]\d{0,14}|\d*\.\d+|\d+\.|0,\d+|\d+,(?!\d{3}$)\d+)(?:[eE][-+]\d+)?)", re.ASCII
)
_LONGEST_TEXT = 256
_EARLIEST, _LATEST = 1e11, 1e13  # ms: 1973 to 2286. Databases write 1900 or 9999 for "no date"
_OPC_GOOD = range(192, 256)


def read_value(cell: object) -> float | str:
    """A number, a text such as a grade, or NaN.

    >>> [read_value(cell) for cell in (Decimal("1.93"), "<0.05", "1,93", "1,234", "007", None)]
    [1.93, 0.05, 1.93, '1,234', '007', nan]
    """
    if isinstance(cell, str):
        text = cell.strip()[:_LONGEST_TEXT]
        if not (number := _NUMBER.fullmatch(text)):
            return text or math.nan
        cell = float(number[1].replace(",", "."))
    return float(cell) if isinstance(cell, int | float | Decimal) and math.isfinite(cell) else math.nan


def read_time(cell: object, zone: ZoneInfo | None) -> int | None:
    """Milliseconds since 1970; None for no date. Raises ValueError for what is no time at all."""
    if cell is None or cell == "":
        return None
    if isinstance(cell, int | float | Decimal):
        millis = float(cell) * (SECOND if cell < _EARLIEST else 1)
        if not _EARLIEST < millis < _LATEST:
            raise ValueError
        return round(millis)
    moment = cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell).strip())
    if moment.tzinfo is None and zone is None:
        raise UserError(f'times such as {moment} name no zone; set timezone on the connection, as in "Europe/Berlin"')
    time = from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    return time if _EARLIEST < time < _LATEST else None


def is_good(quality: object) -> bool:
    """
    >>> [is_good(each) for each in (None, "Approved", True, 192, "Rejected", "Uncertain", False, 24)]
    [True, True, True, True, False, False, False, False]
    """
    said = read_value(quality)
    if isinstance(said, float):
        return math.isnan(said) or said == 1 or said in _OPC_GOOD
    return words.GOOD.within(said) or not (words.BAD.within(said) or said.lower() in ("false", "no", "n"))
