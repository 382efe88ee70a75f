"""From stamps to instants: the order of day and month, the time zone, and clock changes."""

import re
from collections.abc import Iterable, Sequence
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.stamps import ORDERS, DatePart, Stamps, parse_offset, read_stamps
from tagcast.adapters.files.cells.words import nearest
from tagcast.errors import UserError
from tagcast.times import DAY, HOUR, to_datetime

NO_TIME = np.iinfo(np.int64).min

_ORDER_NAMES = {"dmy": "day/month/year", "mdy": "month/day/year", "ymd": "year/month/day"}
_BREAK_DAYS = 15  # a gap of weeks; days taken for months leave one after every day
_FRESH_DAYS = range(-1, 4)  # from an export's last date until it is saved, allowing for zones and a weekend
# Clocks go back at the same local hour as in one of these zones nearly everywhere that they do.
_CHANGING = ("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney")


def date_order(
    days: Sequence[DatePart], elsewhere: Sequence[DatePart], given: str | None, where: str
) -> tuple[str, str]:
    """The order that a table's dates are in, and a note on it. The other files' dates may help to tell."""
    open_ = [day for day in days if not day.fixed]
    if not open_:
        return "ymd", ""
    orders = [order for order in ORDERS if all(order in day.dates for day in open_)]
    if given and given not in orders and (not orders or not any(given in day.dates for day in elsewhere)):
        odd = next(day for day in open_ if given not in day.dates)
        remedy = f"give --date-order {orders[0]}" if orders else "export the dates again in one format"
        raise UserError(f"{where}: {odd.text!r} is no date in the order {_ORDER_NAMES[given]}; {remedy}")
    if not orders:
        odd_ones = {next(day.text for day in open_ if order not in day.dates) for order in ORDERS[:2]}
        raise UserError(
            f"{where}: the dates are in no one order of day and month ({' and '.join(sorted(odd_ones))}); "
            "export them again in one format"
        )
    order = given if given in orders else None
    why = ""
    if len({tuple(day.dates[order] for day in open_) for order in orders}) == 1:
        order = order or orders[0]
    if not order:
        order = _continuous(days, orders) or _continuous([*days, *elsewhere], orders, ahead=1)
        why = ", the only order that gives a continuous record"
    if not order and "dmy" in orders and all(re.match(r"\d+\. ?\d+\.", day.text) for day in open_):
        order, why = "dmy", ", as dates with dots are written"
    if not order:
        raise UserError(
            f"{where}: dates such as {open_[0].text!r} could be {' or '.join(map(_ORDER_NAMES.__getitem__, orders))}; "
            f"say which with {' or '.join(f'--date-order {order}' for order in orders)}"
        )
    _check_swapped(days, order, where)
    return order, "" if order == given else f"Read dates such as {open_[0].text} as {_ORDER_NAMES[order]}{why}."


def misfit_order(days: Sequence[DatePart], order: str, saved: int) -> str | None:
    """The other order of day and month, if only that has the dates end about when their file was `saved`."""
    other = {"dmy": "mdy", "mdy": "dmy"}.get(order)
    if other is None or not days or any(day.fixed or not {order, other} <= day.dates.keys() for day in days):
        return None
    ages = {each: saved // DAY - max(day.dates[each] for day in days) for each in (order, other)}
    return other if ages[other] in _FRESH_DAYS and ages[order] not in _FRESH_DAYS else None


def _date(day: DatePart, order: str) -> int:
    return day.dates.get(order, next(iter(day.dates.values())))


def _breaks(dates: Iterable[int]) -> int:
    return int((np.diff(sorted(set(dates))) > _BREAK_DAYS).sum())


def _continuous(days: Sequence[DatePart], orders: Sequence[str], ahead: int = 3) -> str | None:
    breaks = {order: _breaks(_date(day, order) for day in days) for order in orders}
    best, second, *_ = sorted(orders, key=breaks.__getitem__)
    clear = breaks[second] > ahead * breaks[best] and (ahead > 1 or not breaks[best])
    return best if clear else None


def _check_swapped(days: Sequence[DatePart], order: str, where: str) -> None:
    """Excel under another country's settings turns 03/04 into the wrong date, and leaves 13/04 as text."""
    turned = [to_datetime(_date(day, order) * DAY) for day in days if day.fixed]
    if turned and all(moment.day <= 12 for moment in turned):
        back = [int(moment.replace(month=moment.day, day=moment.month).timestamp()) // 86400 for moment in turned]
        rest = [day.dates[order] for day in days if not day.fixed]
        if _breaks(rest + back) < _breaks(_date(day, order) for day in days):
            raise UserError(
                f"{where}: a spreadsheet seems to have swapped day and month in some dates, such as "
                f"{turned[0]:%Y-%m-%d}, and left the others as text; use the export as it was before"
            )


def is_zone(zone: str) -> bool:
    return parse_offset(zone) is not None or zone in available_timezones()


def check_zone(zone: str | None) -> None:
    if zone is not None and not is_zone(zone):
        raise UserError(
            f"--timezone {zone} is no time zone; the nearest are "
            f"{', '.join(nearest(zone, sorted(available_timezones()), 3))}, or give an offset such as +01:00"
        )


def instants(
    stamps: Stamps, order: str, zone: str | None, groups: NDArray[np.int64] | None, where: str, notes: list[str]
) -> NDArray[np.int64]:
    """Milliseconds since 1970 UTC, or NO_TIME. Rows of one group, such as a tag, follow one another in time."""
    times = _clock_times(stamps, order)
    unset = (times < DAY) & (times >= 0) & (times.max(initial=0) > 20 * 365 * DAY)  # a clock that still says 1970-01-01
    times -= np.array([(day and day.offset) or 0 for day in stamps.days])[stamps.which]
    local = _is_local(stamps)
    if local.any():
        walls, owners = times[local], np.zeros(local.sum(), np.int64) if groups is None else groups[local]
        offset = parse_offset(zone or "")
        if zone is None:
            _check_utc(stamps, walls, owners, where)
            notes.append("Took times without a zone as UTC (--timezone says otherwise).")
        elif offset is not None:
            times[local] -= offset
        else:
            times[local] = _from_local(walls, owners, zone, where, notes)
    times[~stamps.dated | unset] = NO_TIME
    return times


def local_times(stamps: Stamps, order: str) -> NDArray[np.int64]:
    """What the plant's clock showed, counted as if it were UTC. NO_TIME for a stamp that names its own zone."""
    return np.where(_is_local(stamps), _clock_times(stamps, order), NO_TIME)


def _clock_times(stamps: Stamps, order: str) -> NDArray[np.int64]:
    dates = np.array([_date(day, order) if day and day.dates else 0 for day in stamps.days])
    times: NDArray[np.int64] = dates[stamps.which] * DAY + np.nan_to_num(stamps.time_of_day).astype(np.int64)
    return times


def _is_local(stamps: Stamps) -> NDArray[np.bool_]:
    return np.array([bool(day and day.dates and day.offset is None) for day in stamps.days])[stamps.which]


def read_time(text: str, zone: str | None, where: str) -> int:
    """One time as a user types it, year first, in the zone of the files unless it names its own.

    >>> read_time("1970-01-02 01:00", "UTC+01:00", "--from") == DAY
    True
    """
    check_zone(zone)
    stamps = read_stamps(pl.Series([text]))
    if not (stamps.dated[0] and all(day.fixed for day in stamps.days if day)):
        raise UserError(f"{where}: expected a time such as 2024-03-11 or '2024-03-11 06:30', got {text!r}")
    return int(instants(stamps, "ymd", zone, None, where, [])[0])


def _wall(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M}"


def _steps(walls: NDArray[np.int64], groups: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows group by group, oldest first as the file has them, and the step in time to each from the last."""
    rows = np.argsort(groups, kind="stable")
    if np.sign(np.diff(walls[rows]))[np.diff(groups[rows]) == 0].sum() < 0:
        rows = rows[::-1]
    return rows, np.append(DAY, np.where(np.diff(groups[rows]) == 0, np.diff(walls[rows]), DAY))


def _check_utc(stamps: Stamps, walls: NDArray[np.int64], groups: NDArray[np.int64], where: str) -> None:
    """Taking local times as UTC would fold the hour that comes twice in autumn into one."""
    named = next((day.zone for day in stamps.days if day and day.zone and day.offset is None), "")
    if named:
        raise UserError(f"{where}: {named} stands for several time zones; name yours, as in --timezone America/Chicago")
    rows, steps = _steps(walls, groups)
    again = np.unique(walls[rows][(steps <= 0) & (steps > -HOUR)])
    if len(again) and any(2 * np.not_equal(*possible_instants(again, zone)).sum() > len(again) for zone in _CHANGING):
        raise UserError(
            f"{where}: the time {_wall(again[0])} comes twice, as when clocks go back; name the plant's zone, "
            "as in --timezone Europe/Berlin, or give --timezone UTC"
        )


def possible_instants(walls: NDArray[np.int64], zone: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The earliest and the latest instant that each clock time can mean. NO_TIME for one that the zone skipped."""
    offset = parse_offset(zone)
    if offset is not None:
        return walls - offset, walls - offset
    return _in_zone(walls, zone, "earliest"), _in_zone(walls, zone, "latest")


def _in_zone(walls: NDArray[np.int64], zone: str, pick: str) -> NDArray[np.int64]:
    moments = pl.Series(walls).cast(pl.Datetime("ms"))
    placed = moments.dt.replace_time_zone(zone, ambiguous=pl.Series([pick]), non_existent="null")
    return placed.dt.epoch("ms").fill_null(NO_TIME).to_numpy(writable=True)


def _from_local(
    walls: NDArray[np.int64], groups: NDArray[np.int64], zone: str, where: str, notes: list[str]
) -> NDArray[np.int64]:
    times, late = possible_instants(walls, zone)
    if (times == NO_TIME).any():
        skipped = int(walls[np.argmax(times == NO_TIME)])
        winter = to_datetime(skipped).replace(tzinfo=ZoneInfo(zone)).strftime("%z")
        raise UserError(
            f"{where}: there was no {_wall(skipped)} in {zone}, where clocks went forward; if the plant's clock "
            f"keeps winter time all year, give --timezone UTC{winter[:3]}:{winter[3:]}"
        )
    rows, _ = _steps(walls, groups)
    twice = rows[(times != late)[rows]]
    nights = np.flatnonzero((np.diff(groups[twice]) != 0) | (np.abs(np.diff(walls[twice])) > DAY)) + 1
    unsure = 0
    for night in np.split(twice, nights) if len(twice) else ():
        steps = np.diff(walls[night], prepend=walls[night[0]] - 1)
        # The clock either steps back once, or the export was sorted by local time and has each stamp twice.
        second = np.cumsum(steps < 0) > 0 if (steps < 0).any() else steps == 0
        times[night[second]] = late[night[second]]
        unsure += 0 if second.any() else len(night)
    if unsure:
        notes.append(f"Stamps that appear once in the hour that comes twice in autumn ({unsure}) count as summer time.")
    return times
