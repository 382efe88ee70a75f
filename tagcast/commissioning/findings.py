"""What `tagcast check` has to say."""

from dataclasses import dataclass
from typing import Literal

from tagcast.times import DAY, HOUR, MINUTE, SECOND

Level = Literal["ok", "note", "fault"]
Verdict = tuple[Level, str, str]  # how bad, a word or two for the table, and what to do

IF_SIMULATED = 'for a simulator or a played record, set clock = "data"'


@dataclass(frozen=True)
class Finding:
    """One line of a table, and perhaps a note or a fault to print below it."""

    section: Literal["connection", "tag", "output", "plant"]
    name: str
    level: Level
    state: str
    advice: str = ""
    cells: tuple[str, ...] = ()  # a connection's address and skew; a tag's value and age; an output's sensor


def rough_duration(millis: int) -> str:
    """A duration in one unit, for a cell of a table.

    >>> rough_duration(1234), rough_duration(61 * MINUTE + 5), rough_duration(900 * DAY + 1)
    ('1.2s', '61min', '900d')
    """
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if millis >= 2 * size:
            return f"{millis / size:.0f}{unit}"
    return f"{millis / SECOND:.1f}s"
