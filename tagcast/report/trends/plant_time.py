"""Times as the plant's clocks show them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from tagcast.errors import UserError
from tagcast.times import DAY, MINUTE, SECOND, to_datetime

_CLOCK_CHANGE_GRID = 15 * MINUTE  # every zone changes its clocks on a quarter hour


class PlantTime:
    """Converts instants to one time zone, which is given by name or as an offset. None is UTC.

    >>> PlantTime("Asia/Shanghai").text(0), PlantTime("-03:30").text(0), PlantTime(None).name
    ('1970-01-01 08:00', '1969-12-31 20:30', 'UTC')
    """

    def __init__(self, zone: str | None) -> None:
        self._zone = UTC if zone is None else _find_zone(zone)
        self.name = str(self._zone)

    def text(self, time: int) -> str:
        moment = self.moment(time)
        return f"{moment:%Y-%m-%d %H:%M:%S}" if moment.second else f"{moment:%Y-%m-%d %H:%M}"

    def iso(self, time: int) -> str:
        """ISO 8601, with the offset from UTC."""
        return self.moment(time).isoformat(timespec="milliseconds" if time % SECOND else "seconds")

    def moment(self, time: int) -> datetime:
        return to_datetime(time).astimezone(self._zone)

    def offsets(self, start: int, end: int) -> list[tuple[int, int]]:
        """The clock's lead on UTC at `start`, and each change of it up to `end` with its time.

        >>> PlantTime("Europe/Berlin").offsets(1729980000000, 1730080000000)
        [(1729980000000, 7200000), (1729990800000, 3600000)]
        """
        offsets = [(start, self._offset(start))]
        for day in range(start // DAY * DAY, end + 1, DAY):
            before = offsets[-1][1]
            if self._offset(day + DAY) != before:
                quarters = range(day, day + DAY + 1, _CLOCK_CHANGE_GRID)
                change = next(time for time in quarters if time > start and self._offset(time) != before)
                offsets.append((change, self._offset(change)))
        return offsets

    def _offset(self, time: int) -> int:
        return (self.moment(time).utcoffset() or timedelta()) // timedelta(milliseconds=1)


def _find_zone(text: str) -> tzinfo:
    with suppress(ValueError, KeyError, OSError):
        return ZoneInfo(text)
    from tagcast.adapters.files.cells.stamps import parse_offset  # the reader is slow to import

    offset = parse_offset(text)
    if offset is not None:
        return timezone(timedelta(milliseconds=offset))
    raise UserError(f"{text!r} is no time zone; expected a name such as Europe/Berlin, or an offset such as +01:00")
