"""Grids without stamps. Each is given a column of them, and is then read like any other."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import date_order, instants
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.cells.stamps import read_stamps
from tagcast.adapters.files.tables.grids import Grid
from tagcast.adapters.files.tables.header import NoTableError, tidy
from tagcast.adapters.files.wanted import plain_name
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions
from tagcast.times import DAY, HOUR, MINUTE, SECOND, parse_time

ROW_ORDER = "Row order (UTC)"  # the heading of times that are made up
_FIRST_ROW_TIME = parse_time("2000-01-01")
_TOP_ROWS = 100  # where the names must stand
_UNITS = {"ms": 1, "s": SECOND, "sec": SECOND, "seconds": SECOND, "min": MINUTE, "h": HOUR, "hr": HOUR, "d": DAY}
_LONGEST_RUN = 3660 * DAY


def with_date_from_parts(grid: Grid) -> Grid | None:
    """Joins columns for the year, month and day, and for the hour, minute and second if they follow."""
    for row, names in _top(grid):
        found: list[int] = []
        for kind in (words.YEAR, words.MONTH, words.DAY, words.HOUR, words.MINUTE, words.SECOND):
            free = range(len(names)) if len(found) < 4 else [found[-1] + 1]  # elsewhere, `min` is a minimum
            column = next((i for i in free if i < len(names) and i not in found and names[i] in kind), None)
            if column is None:
                break
            found.append(column)
        if len(found) < 3:
            continue
        year, month, day, *time = (pl.nth(i).str.replace(r"[.,]0+$", "") for i in found)
        stamp = pl.concat_str(year.str.replace("^([0-9]{2})$", "20${1}"), month, day, separator="-")
        if len(time) > 1:
            stamp = stamp + " " + pl.concat_str([part.str.zfill(2) for part in time], separator=":")
        return _with_column(grid, row, "Date", stamp, found if len(time) > 1 else found[:3])
    return None


def with_row_order(grid: Grid, labels: Collection[str]) -> Grid | None:
    """For a table with a row for each heat: the rows that hold a heat id are put an hour apart."""
    for row, names in _top(grid):
        ids = [i for i, name in enumerate(names) if plain_name(name) in map(plain_name, labels)]
        if ids:
            is_heat = pl.any_horizontal(pl.nth(ids).str.contains("[0-9]")) & (pl.int_range(pl.len()) > row)
            times = (_FIRST_ROW_TIME + (is_heat.cum_sum().cast(pl.Int64) - 1) * HOUR).cast(pl.Datetime("ms"))
            return _with_column(grid, row, ROW_ORDER, pl.when(is_heat).then(times.dt.to_string("%F %T")), [])
    return None


def with_elapsed_time(grid: Grid, stated: int | None, reading: ReadOptions) -> Grid | None:
    """For a logger's file, which gives its start above the table and then counts from there."""
    for row, names in reversed(list(_top(grid))):
        for column, name in enumerate(names):
            if stated not in (None, row) or not (name == reading.time_column or name in words.ELAPSED):
                continue
            elapsed = plain_numbers(grid.cells.to_series(column))
            counted = elapsed[row + 1 :][np.isfinite(elapsed[row + 1 :])]
            if len(counted) < 2 or counted[0] < 0 or (np.diff(counted) < 0).any():
                continue
            under = words.folded(grid.cells.row(row + 1)[column] or "").strip("[]()")
            unit = "s" if words.as_words(name) == "x value" else words.split_unit(name)[1].lower() or under
            only_elapsed = f"{grid.where} has no time column, only the elapsed time in {name}"
            start = _start(grid, row, reading)
            if start is None:
                raise NoTableError(f"{only_elapsed}; add a line above the names such as Start,2024-03-11 06:30:00")
            if unit not in _UNITS or counted[-1] * _UNITS[unit] > _LONGEST_RUN:
                raise UserError(f"{only_elapsed}; give its unit in the heading, as in Elapsed [s]")
            time, has_zone, said = start
            millis = pl.Series(np.round(time + elapsed * _UNITS[unit]), nan_to_null=True).cast(pl.Int64, strict=False)
            stamps = millis.cast(pl.Datetime("ms")).dt.to_string("%F %T%.3fZ" if has_zone else "%F %T%.3f")
            dated = _with_column(grid, row, name, pl.lit(stamps), [column])
            titles = pl.int_range(pl.len()) < row  # their dates must not pass for the first rows
            cells = dated.cells.select(pl.when(~titles).then(pl.all()).name.keep())
            return replace(dated, cells=cells, notes=(*grid.notes, f"Took {name} as {unit} since {said}."))
    return None


def _start(grid: Grid, row: int, reading: ReadOptions) -> tuple[int, bool, str] | None:
    """The start that the lines above `row` give, whether its zone is known, and how they spell it."""
    lines = [[tidy(cell) for cell in cells if cell] for cells in grid.cells.head(row).rows()]
    # A line may be one cell, as in "Start: 2024-03-11 06:30".
    parted = [[line[0].partition(": ")[0], line[0].partition(": ")[2], *line[1:]] for line in lines if line]
    entries = [(line[0], cell) for line in parted for cell in line if cell]
    entries = [entry for entry in entries if words.START.within(entry[0])] or entries
    cells = pl.Series(list(dict.fromkeys(cell for _, cell in entries)), dtype=pl.String)
    if cells.is_empty():
        return None
    found = read_stamps(cells)
    dates, clocks = cells.filter(found.dated), cells.filter(found.timed)
    if len(dates) != 1 or len(clocks) != 1:
        return None
    said = dates[0] if dates[0] == clocks[0] else f"{dates[0]} {clocks[0]}"
    stamps = read_stamps(pl.Series([said]))
    days = [day for day in stamps.days if day and day.dates]
    if not days:
        return None
    order, _ = date_order(days, [], reading.date_order, grid.where)
    time = int(instants(stamps, order, reading.timezone, None, grid.where, [])[0])
    return time, bool(reading.timezone) or days[0].offset is not None, said


def _top(grid: Grid) -> Iterator[tuple[int, list[str]]]:
    return enumerate([tidy(cell) for cell in cells] for cells in grid.cells.head(_TOP_ROWS).rows())


def _with_column(grid: Grid, row: int, name: str, stamps: pl.Expr, replaced: list[int]) -> Grid:
    """The stamps, headed by `name` in that row, in place of some columns or else before the first."""
    at = pl.int_range(pl.len())
    made = pl.when(at == row).then(pl.lit(name)).when(at > row).then(stamps).alias("stamps")
    columns = [pl.nth(i) for i in range(grid.cells.width) if i not in replaced]
    columns.insert(max(replaced) + 1 - len(replaced) if replaced else 0, made)
    fields = None if grid.fields is None else grid.fields + 1 - len(replaced)
    return replace(grid, cells=grid.cells.select(columns), fields=fields)
