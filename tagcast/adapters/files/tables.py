"""A grid's tables: named columns of text, with the time columns among them told apart."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files import words
from tagcast.adapters.files.grids import Grid
from tagcast.adapters.files.header import Header, Heading, NoTableError, find_header, tidy
from tagcast.adapters.files.numbers import plain
from tagcast.adapters.files.stamps import Day, Stamps, parse_offset, read_stamps, spell_numeric
from tagcast.errors import UserError
from tagcast.times import DAY, SECOND

_MAX_TABLES = 500


@dataclass(frozen=True, eq=False)
class Clock:
    """A time column, or a date column and a time column taken together."""

    names: tuple[str, ...]
    columns: tuple[int, ...]
    stamps: Stamps

    @property
    def name(self) -> str:
        return " ".join(self.names).strip()


@dataclass
class Table:
    where: str
    separator: str
    headings: list[Heading]
    cells: list[pl.Series]
    lines: NDArray[np.int64]  # each row's line in the file
    clocks: list[Clock] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def days(self) -> list[Day]:
        return [day for clock in self.clocks for day in clock.stamps.days if day and day.dates]

    def name(self, column: int) -> str:
        return self.headings[column].name

    def value_columns(self) -> list[int]:
        timing = {column for clock in self.clocks for column in clock.columns}
        return [i for i, cells in enumerate(self.cells) if i not in timing and (self.name(i) or cells.count())]


def find_tables(grid: Grid, asked: Collection[str], time_column: str | None) -> list[Table]:
    """Usually one. Exports pasted under one another make several where their headings differ."""
    header = find_header(grid, asked)
    starts = _later_headers(grid, header)
    if len(starts) > _MAX_TABLES:
        raise UserError(f"{grid.where} holds over {_MAX_TABLES} tables with different headings; export it as one")
    stops = [*starts, grid.cells.height]
    tables = [_table(grid.part(0, stops[0]), header, time_column)]
    tables[0].notes[:0] = grid.notes
    for start, stop in zip(starts, stops[1:], strict=True):
        part = grid.part(start, stop)
        try:
            tables.append(_table(part, find_header(part, asked), time_column))
        except NoTableError:
            tables[0].notes.append(f"Left out lines {part.first_line} to {grid.first_line + stop - 1}: no times there.")
    return tables


def _later_headers(grid: Grid, header: Header) -> list[int]:
    """Rows that repeat the time column's heading, wherever it stands, beside other names than before."""
    names = [tidy(cell) for cell in grid.cells.row(header.row)]
    clock = next((name for name in names if name in words.TIME), names[0])
    body = grid.cells[header.body :]
    if clock:
        again = pl.any_horizontal(pl.all().eq_missing(clock))
    else:
        again = pl.nth(0).is_null() & pl.any_horizontal(pl.all().is_in([name for name in names if name]))
    starts = []
    for row in body.select(again).to_series().arg_true():
        cells = [tidy(cell) for cell in body.row(row)]
        if cells != names and sum(map(bool, cells)) > 1:
            starts.append(header.body + row)
            names = cells
    return starts


def _table(grid: Grid, header: Header, time_column: str | None) -> Table:
    body = grid.cells[header.body :]
    lines = np.arange(body.height) + grid.first_line + header.body
    table = Table(grid.where, grid.separator, header.headings, body.get_columns(), lines)
    if grid.fields is not None:
        _drop_shifted(table, grid.fields[header.body :], int(grid.fields[header.row]))
    table.clocks = _clocks(table, time_column)
    if not table.clocks:
        names = ", ".join(filter(None, (heading.name for heading in table.headings[:12])))
        raise NoTableError(f"{grid.where} has no time column among {names}; name it with --time-column")
    return table


def _drop_shifted(table: Table, fields: NDArray[np.int64], named: int) -> None:
    """A stray separator moves the rest of its row under the wrong names."""
    long = fields > named
    if not long.any():
        return
    shifted = np.zeros(len(fields), bool)
    for cells in table.cells[named:]:
        shifted |= np.isfinite(plain(cells))
    strangers = np.zeros(len(fields), int)  # a spare field that is empty shows only by values far out of place
    for cells in table.cells[:named]:
        numbers = plain(cells)
        usual = numbers[~long & np.isfinite(numbers)]
        if len(usual) >= 10:
            strangers += np.abs(numbers - np.median(usual)) > 2 * np.ptp(usual)
    shifted |= long & (strangers > 1)
    if not shifted.any():
        return
    line = table.lines[np.argmax(shifted)]
    if shifted.sum() > max(2, 0.1 * len(fields)):
        raise UserError(
            f"{table.where}, line {line}: {fields[np.argmax(shifted)]} fields stand under {named} names. Name every "
            "column; if commas mark both decimals and columns, export with semicolons between the columns"
        )
    table.cells, table.lines = [cells.filter(~shifted) for cells in table.cells], table.lines[~shifted]
    table.notes.append(f"Left out rows with more fields than names: {shifted.sum()}, the first on line {line}.")


def _sample(cells: pl.Series) -> pl.Series:
    filled = cells.drop_nulls()
    return filled.gather_every(len(filled) // 50 + 1)


def _clocks(table: Table, time_column: str | None) -> list[Clock]:
    dates: dict[int, Stamps] = {}
    times: dict[int, Stamps] = {}
    numeric = []
    for i, cells in enumerate(table.cells):
        sample = _sample(cells)
        if 2 * np.isfinite(plain(sample)).sum() > len(sample):
            numeric.append(i)
        elif len(sample := sample.filter(sample.str.contains("[0-9]"))) and 4 * len(sample) > min(cells.count(), 25):
            stamps = read_stamps(sample)
            if 2 * stamps.dated.sum() >= len(sample):
                dates[i] = read_stamps(cells)
            elif 2 * stamps.timed.sum() >= len(sample):
                times[i] = read_stamps(cells)
    spelled = bool(dates)
    for i in numeric:
        name = table.name(i)
        event = words.TIMELIKE.within(name) and (words.SAMPLED.within(name) or words.REPORTED.within(name))
        likely = not (spelled or dates) and (words.TIMELIKE.within(name) or (i == 0 and _could_be_time(table)))
        if (name == time_column or name in words.TIME or event or likely) and (stamps_ := _numeric(table.cells[i])):
            dates[i] = stamps_
    days = [i for i, stamps in dates.items() if _whole_days(stamps)]
    for i in numeric:
        if i not in dates and i - 1 in days and (table.name(i) in words.HOUR or _names_time(table.name(i))):
            times[i] = _time_of_day(table, i)
    clocks = {i: Clock((table.name(i),), (i,), stamps) for i, stamps in sorted(dates.items())}
    # Excel and SQL give a time of day some date of their own, or the row's date again.
    times |= {i: dates[i] for i in dates if i - 1 in days and i not in days and _one_day(dates[i], dates[i - 1])}
    for i, stamps in sorted(times.items()):
        if days:
            day = min(days, key=lambda day: (len(clocks[day].columns) > 1, abs(i - day - 0.25)))
            first = len(clocks[day].columns) == 1
            if first or words.REPORTED.within(table.name(i)) or words.SAMPLED.within(table.name(i)):
                clocks.pop(i, None)
                names = (table.name(day), table.name(i)) if first else (table.name(i),)
                clocks[day if first else i] = Clock(names, (day, i), stamps.on(dates[day]))
    return [_finished(clock, table) for _, clock in sorted(clocks.items())]


def _names_time(name: str) -> bool:
    return name in words.TIME and len(name) > 1 + name.isascii()


def _could_be_time(table: Table) -> bool:
    """A first column of large numbers that only rise or only fall, and by more than a row counter does."""
    numbers = plain(table.cells[0])
    steps = np.diff(numbers[np.isfinite(numbers)])
    named = table.name(0) in words.ID or words.NUMBERING.within(table.name(0)) or words.ID.within(table.name(0))
    fine = bool(np.nanmin(numbers) > 1e8 or (np.abs(steps) < 1).all())
    return not named and fine and bool(((steps >= 0).all() or (steps <= 0).all()) and (np.abs(steps) != 1).any())


def _numeric(cells: pl.Series) -> Stamps | None:
    compact = _sample(cells).str.contains(r"^(?:19|20)[0-9]{2}[01][0-9][0-3][0-9](?:[0-9]{4}|[0-9]{6})?$").all()
    spelled = cells if compact else spell_numeric(plain(cells))
    return None if spelled is None else read_stamps(spelled)


def _whole_days(stamps: Stamps) -> bool:
    return not np.nan_to_num(stamps.clock[stamps.dated]).any()


def _one_day(stamps: Stamps, dates: Stamps) -> bool:
    seen = {min(day.dates.values()) for day in stamps.days if day and day.dates}
    return seen == {0} or (len(seen) == 1 and sum(bool(day and day.dates) for day in dates.days) > 2)


def _time_of_day(table: Table, column: int) -> Stamps:
    """Given as a number: hours, a share of the day, or digits without their colons."""
    numbers = plain(table.cells[column])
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
    return Stamps([Day("", {})], np.zeros(len(numbers), np.int64), np.round(seconds) * SECOND)


def _finished(clock: Clock, table: Table) -> Clock:
    stamps = clock.stamps
    for text in (*clock.names, *(table.headings[i].unit for i in clock.columns)):
        offset = parse_offset(words.split_unit(text)[1] or text) if "utc" in text.lower() or "GMT" in text else None
        if offset is not None or "utc" in words.spoken(text).split():
            stamps = stamps.in_zone(offset or 0)
    # A sheet that adds an interval row by row drifts to 00:29:59.999.
    seconds = np.round(stamps.clock / SECOND) * SECOND
    if not table.separator and not (np.abs(stamps.clock - seconds) > 10).any():
        stamps = Stamps(stamps.days, stamps.which, np.minimum(seconds, DAY))
    return Clock(clock.names, clock.columns, stamps)
