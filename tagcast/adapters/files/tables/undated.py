"""Grids without stamps. Each is given a column of them, and is then read like any other."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.tables.grids import Grid
from tagcast.adapters.files.tables.header import tidy
from tagcast.adapters.files.wanted import plain_name
from tagcast.times import HOUR, parse_time

ROW_ORDER = "Row order (UTC)"  # the heading of times that are made up
_FIRST_ROW_TIME = parse_time("2000-01-01")
_TOP_ROWS = 100  # where the names must stand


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
