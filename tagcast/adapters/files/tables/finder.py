"""A grid's tables: named columns of text, with the time columns among them told apart."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.tables.grids import Grid
from tagcast.adapters.files.tables.header import Header, NoTableError, find_header, tidy
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.tables.time_columns import apply_zone_column, find_time_columns
from tagcast.adapters.files.tables.timing import times_results
from tagcast.adapters.files.tables.undated import with_date_from_parts, with_row_order
from tagcast.adapters.files.wanted import WantedNames
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

_MAX_TABLES = 500
_MAX_SHIFTED_SHARE = 0.1  # of the rows; more is a fault of the whole file
_MIN_FILLED = 0.1  # of its rows; a column with fewer numbers holds remarks or totals


def find_tables(grid: Grid, asked: WantedNames, reading: ReadOptions) -> list[ExportTable]:
    """Usually one. Exports pasted under one another make several where their headings differ."""
    try:
        return _stacked_tables(grid, asked, reading)
    except NoTableError:
        dated = with_date_from_parts(grid) or (with_row_order(grid, asked.labels) if asked.by_heat else None)
        if dated is None:
            raise
        return _stacked_tables(dated, asked, reading)


def _stacked_tables(grid: Grid, asked: WantedNames, reading: ReadOptions) -> list[ExportTable]:
    header = find_header(grid, asked.names, reading.header_row)
    starts = _later_headers(grid, header)
    if len(starts) > _MAX_TABLES:
        raise UserError(f"{grid.where} holds over {_MAX_TABLES} tables with different headings; export it as one")
    stops = [*starts, grid.cells.height]
    tables = [_table(grid.part(0, stops[0]), header, asked, reading)]
    tables[0].notes[:0] = grid.notes
    for start, stop in zip(starts, stops[1:], strict=True):
        part = grid.part(start, stop)
        try:
            tables.append(_table(part, find_header(part, asked.names), asked, reading))
        except NoTableError:
            tables[0].notes.append(f"Left out lines {part.first_line} to {grid.first_line + stop - 1}: no times there.")
    return tables


def _later_headers(grid: Grid, header: Header) -> list[int]:
    """Rows that repeat the time column's heading, wherever it stands, beside other names than before."""
    names = [tidy(cell) for cell in grid.cells.row(header.row)]
    clock = next((name for name in names if name in words.TIME), header.headings[0].name and names[0])
    body = grid.cells[header.body :]
    if clock:
        again = pl.any_horizontal(pl.all().eq_missing(clock))
    else:
        again = pl.nth(0).is_null() & pl.any_horizontal(
            pl.all().is_in([each.name for each in header.headings if each.name])
        )
    starts = []
    for row in body.select(again).to_series().arg_true():
        cells = [tidy(cell) for cell in body.row(row)]
        if cells != names and sum(map(bool, cells)) > 1:
            starts.append(header.body + row)
            names = cells
    return starts


def _table(grid: Grid, header: Header, asked: WantedNames, reading: ReadOptions) -> ExportTable:
    body = grid.cells[header.body :]
    lines = np.arange(body.height) + grid.first_line + header.body
    table = ExportTable(grid.where, grid.separator, header.headings, body.get_columns(), lines, list(range(body.width)))
    if grid.fields is not None:
        _drop_shifted(table, grid.fields[header.body :], int(grid.fields[header.row]))
    table.time_columns = find_time_columns(table, reading.time_column, asked)
    if not table.time_columns:
        names = ", ".join(filter(None, (heading.name for heading in table.headings[:12])))
        raise NoTableError(
            f"{grid.where} has no time column among {names}; name it with --time-column, or state --header-row"
        )
    apply_zone_column(table, asked)
    _check_aligned(table)
    return table


def _check_aligned(table: ExportTable) -> None:
    """One heading over a date and a time moves every later name one column to the left."""
    last = max(table.value_columns(), default=None)
    if last is None or table.name(last) or not np.isfinite(plain_numbers(table.cells[last])).any():
        return
    clock, *others = table.time_columns
    spans = len(clock.names) > 1 and {"date", "time"} <= set(words.as_words(clock.names[0]).split())
    if not others and clock.columns[-1] and clock.names[-1] and (spans or not words.TIMELIKE.within(clock.names[-1])):
        raise UserError(
            f"{table.where}: the names do not line up with the cells: {clock.names[-1]!r} stands above times, and the "
            "last column of numbers has no name. Give each column one name, or state the right row with --header-row"
        )


def side_by_side(table: ExportTable, time_column: str | None) -> list[ExportTable]:
    """The tables between blank columns, where several have times of their own."""
    parts = []
    for filled, run in groupby(table.columns, lambda i: bool(table.name(i) or table.cells[i].count())):
        if filled:
            columns = list(run)
            own = [clock for clock in table.time_columns if clock.columns[0] in columns]
            parts.append(replace(table, columns=columns, time_columns=own))
    timed = [part for part in parts if part.time_columns]
    stated = [clock for clock in table.time_columns if time_column in (*clock.names, clock.name)]
    if len(timed) < 2 or len(stated) == 1 or not all(part.value_columns() for part in timed):
        return [table]
    if any(all(times_results(clock, part) for clock in part.time_columns) for part in timed[1:]):
        return [table]
    for part in parts:
        for i in () if part.time_columns else part.columns:
            if table.name(i) and np.isfinite(plain_numbers(table.cells[i])).mean() > _MIN_FILLED:
                raise UserError(f"{table.where}: {table.name(i)} has no times beside it; export it with its times")
    return timed


def _drop_shifted(table: ExportTable, fields: NDArray[np.int64], named: int) -> None:
    """A stray separator moves the rest of its row under the wrong names."""
    long = fields > named
    if not long.any():
        return
    shifted = np.zeros(len(fields), bool)
    for cells in table.cells[named:]:
        shifted |= np.isfinite(plain_numbers(cells))
    outliers = np.zeros(len(fields), int)  # a spare field that is empty shows only by values far out of place
    for cells in table.cells[:named]:
        numbers = plain_numbers(cells)
        usual = numbers[~long & np.isfinite(numbers)]
        if len(usual) >= 10:
            outliers += np.abs(numbers - np.median(usual)) > 2 * np.ptp(usual)
    shifted |= long & (outliers > 1)
    if not shifted.any():
        return
    line = table.lines[np.argmax(shifted)]
    if shifted.sum() > max(2, _MAX_SHIFTED_SHARE * len(fields)):
        raise UserError(
            f"{table.where}, line {line}: {fields[np.argmax(shifted)]} fields stand under {named} names. Name every "
            "column; if commas mark both decimals and columns, export with semicolons between the columns"
        )
    table.cells, table.lines = [cells.filter(~shifted) for cells in table.cells], table.lines[~shifted]
    table.notes.append(f"Left out rows with more fields than names: {shifted.sum()}, the first on line {line}.")
