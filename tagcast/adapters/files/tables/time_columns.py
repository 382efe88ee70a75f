"""Which columns of a table hold times: whole stamps, a date and a time of day, numbers, and a zone."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import is_zone
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.cells.stamps import DatePart, Stamps, read_stamps, spell_numeric
from tagcast.adapters.files.tables.table import ExportTable, TimeColumn
from tagcast.adapters.files.wanted import WantedNames
from tagcast.errors import UserError
from tagcast.times import DAY, SECOND

_OFFSET_IN_TEXT = re.compile(r"(?:utc|gmt) ?[+-][0-9:]+|(?<=[(\[])[+-][0-9]{2}:[0-9]{2}", re.IGNORECASE)
_OFFSET_CELL = re.compile(r"[+-][0-9]{1,2}:[0-9]{2}(?::00)?|(?:UTC|GMT)[+-][0-9:]+")
_ZONE_CELL = re.compile(r"[+-][01][0-9][0-5][05]|[A-Z]{2,3}T|UTC|[A-Z]\w+/[A-Z][\w/]+")
_MAX_OFFSET_HOURS = 14
_DRIFT_MS = 10  # a sheet that adds an interval row by row drifts to 00:29:59.999


def _sample(cells: pl.Series) -> pl.Series:
    filled = cells.drop_nulls()
    return filled.gather_every(len(filled) // 50 + 1)


def find_time_columns(table: ExportTable, time_column: str | None, asked: WantedNames) -> list[TimeColumn]:
    dates: dict[int, Stamps] = {}
    times: dict[int, Stamps] = {}
    numeric = []
    for i, cells in enumerate(table.cells):
        sample = _sample(cells)
        if 2 * np.isfinite(plain_numbers(sample)).sum() > len(sample):
            numeric.append(i)
            continue
        sample = sample.filter(sample.str.contains("[0-9]"))
        if 4 * len(sample) > min(cells.count(), 25):
            stamps = read_stamps(sample)
            if 2 * stamps.dated.sum() >= len(sample):
                dates[i] = read_stamps(cells)
            elif 2 * stamps.timed.sum() >= len(sample):
                times[i] = read_stamps(cells)
    spelled = bool(dates)
    for i in numeric:
        name = table.name(i)
        event = words.TIMELIKE.within(name) and (words.SAMPLED.within(name) or words.REPORTED.within(name))
        likely = not (spelled or dates) and (
            words.TIMELIKE.within(name) or (i == 0 and not asked.wants(name) and _could_be_time(table))
        )
        if name == time_column or name in words.TIME or event or likely:
            from_numbers = _numeric(table.cells[i])
            if from_numbers:
                dates[i] = from_numbers
    days = [i for i, stamps in dates.items() if _whole_days(stamps)]
    for i in numeric:
        if i not in dates and i - 1 in days and (table.name(i) in words.HOUR or _names_time(table.name(i))):
            times[i] = _time_of_day(table, i)
    clocks = {i: TimeColumn((table.name(i),), (i,), stamps) for i, stamps in sorted(dates.items())}
    # Excel and SQL give a time of day some date of their own, or the row's date again.
    times |= {i: dates[i] for i in dates if i - 1 in days and i not in days and _one_day(dates[i], dates[i - 1])}
    for i, stamps in sorted(times.items()):
        if days:
            day = min(days, key=lambda day: (len(clocks[day].columns) > 1, abs(i - day - 0.25)))
            first = len(clocks[day].columns) == 1
            if first or words.REPORTED.within(table.name(i)) or words.SAMPLED.within(table.name(i)):
                clocks.pop(i, None)
                names = (table.name(day), table.name(i)) if first else (table.name(i),)
                clocks[day if first else i] = TimeColumn(names, (day, i), stamps.on(dates[day]))
    return [_finished(clock, table) for _, clock in sorted(clocks.items())]


def _names_time(name: str) -> bool:
    return name in words.TIME and len(name) > 1 + name.isascii()


def _could_be_time(table: ExportTable) -> bool:
    """A first column of large numbers that only rise or only fall, and by more than a row counter does."""
    numbers = plain_numbers(table.cells[0])
    steps = np.diff(numbers[np.isfinite(numbers)])
    named = table.name(0) in words.ID or words.NUMBERING.within(table.name(0)) or words.ID.within(table.name(0))
    fine = bool(np.nanmin(numbers) > 1e8 or (np.abs(steps) < 1).all())
    return not named and fine and bool(((steps >= 0).all() or (steps <= 0).all()) and (np.abs(steps) != 1).any())


def _numeric(cells: pl.Series) -> Stamps | None:
    compact = _sample(cells).str.contains(r"^(?:19|20)[0-9]{2}[01][0-9][0-3][0-9](?:[0-9]{4}|[0-9]{6})?$").all()
    spelled = cells if compact else spell_numeric(plain_numbers(cells))
    return None if spelled is None else read_stamps(spelled)


def _whole_days(stamps: Stamps) -> bool:
    return not np.nan_to_num(stamps.time_of_day[stamps.dated]).any()


def _one_day(stamps: Stamps, dates: Stamps) -> bool:
    seen = {min(day.dates.values()) for day in stamps.days if day and day.dates}
    return seen == {0} or (len(seen) == 1 and sum(bool(day and day.dates) for day in dates.days) > 2)


def _time_of_day(table: ExportTable, column: int) -> Stamps:
    """Given as a number: hours, a share of the day, or digits without their colons."""
    numbers = plain_numbers(table.cells[column])
    largest = np.nanmax(numbers)
    if largest <= 1 and table.name(column) not in words.HOUR:
        seconds = numbers * 86400
    elif largest <= 24 and not np.nan_to_num(numbers % 1).any():
        seconds = numbers * 3600
    else:
        digits = np.round(numbers * (10000 if largest <= 24 else 100 if largest <= 2400 else 1))
        if largest > 240000 or (digits % 10000 >= 6000).any() or (digits % 100 >= 60).any():
            raise UserError(f"{table.where}: column {table.name(column)} holds no times of day such as 06:30")
        seconds = digits // 10000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    return Stamps([DatePart("", {})], np.zeros(len(numbers), np.int64), np.round(seconds) * SECOND)


def _finished(clock: TimeColumn, table: ExportTable) -> TimeColumn:
    stamps = clock.stamps
    heading = " ".join((*clock.names, *(table.headings[i].unit for i in clock.columns)))
    offset = _OFFSET_IN_TEXT.search(heading.replace("−", "-"))
    if offset or {"utc", "gmt"} & set(words.as_words(heading).split()):
        stamps = stamps.in_zones(read_stamps(pl.Series([f"00:00 {offset[0] if offset else 'UTC'}"])))
    seconds = np.round(stamps.time_of_day / SECOND) * SECOND
    if not table.separator and not (np.abs(stamps.time_of_day - seconds) > _DRIFT_MS).any():
        stamps = Stamps(stamps.days, stamps.which, np.minimum(seconds, DAY))
    zone = next(filter(is_zone, re.findall(r"[A-Z]\w+/[A-Z][\w/]+", heading)), None)
    return TimeColumn(clock.names, clock.columns, stamps, zone)


def apply_zone_column(table: ExportTable, asked: WantedNames, stated_zone: str | None) -> None:
    """A column such as `UTC offset` gives the zone of each row's local time, or else the stated one holds."""
    for i in table.value_columns():
        name, given = table.name(i), _sample(table.cells[i]).unique().to_list()
        if not given or asked.wants(name) or name in asked.exclude or not _holds_zones(table, i, given):
            continue
        cells = table.cells[i].forward_fill()
        if all("/" in cell for cell in given) and cells.drop_nulls().n_unique() == 1 and is_zone(given[0]):
            table.time_columns = [replace(clock, zone=given[0]) for clock in table.time_columns]
        else:
            zones = read_stamps("00:00 " + _spelled_offsets(cells))
            named = np.array([bool(day and (day.offset is not None or day.zone)) for day in zones.days])[zones.which]
            odd = table.time_columns[0].stamps.dated & ~named
            if odd.any() and stated_zone is None:
                raise UserError(
                    f"{table.where}, line {table.lines[np.argmax(odd)]}: column {name} gives no offset such as +01:00 "
                    "there; mend it, or name the zone, as in --timezone Europe/Berlin"
                )
            table.time_columns = [replace(clock, stamps=clock.stamps.in_zones(zones)) for clock in table.time_columns]
        table.columns.remove(i)
        table.notes.append(f"Took the zone of local times from the column {name}.")


def _holds_zones(table: ExportTable, column: int, given: list[str]) -> bool:
    """A furnace has zones too, and a controller an offset. A clock's has two values at most: summer and winter."""
    name = table.name(column)
    if name in words.ZONE or all(map(_OFFSET_CELL.fullmatch, given)):
        return True
    if name not in words.MAYBE_ZONE or len(given) > 2:
        return False
    beside = any(column - 1 in clock.columns for clock in table.time_columns)
    said = words.as_words(name)
    return all(map(_ZONE_CELL.fullmatch, given)) or (said != "zone" and (beside or said != "offset"))


def _spelled_offsets(cells: pl.Series) -> pl.Series:
    """Offsets that are plain numbers count hours, minutes or seconds east of Greenwich, as their size shows."""
    spelled = {}
    for cell in cells.drop_nulls().unique().head(100):
        if re.fullmatch(r"[+-]?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?", cell) and not re.fullmatch("[+-]1[0-4][03]0", cell):
            number = float(cell.replace(",", "."))
            size = abs(number)
            minutes_per_unit = 60 if size <= _MAX_OFFSET_HOURS else 1 if size <= _MAX_OFFSET_HOURS * 60 else 1 / 60
            minutes = round(size * minutes_per_unit)
            spelled[cell] = "?" if minutes % 15 else f"{'-' if number < 0 else '+'}{minutes // 60}:{minutes % 60:02}"
    return (cells.replace(spelled) if spelled else cells).str.replace("^([0-9]+:)", "+${1}")
