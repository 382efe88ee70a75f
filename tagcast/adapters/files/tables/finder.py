"""A grid's tables: named columns of text, with the time columns among them told apart."""

from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.tables.grids import Grid
from tagcast.adapters.files.tables.header import Header, Heading, NoTableError, find_header, may_hold_names, tidy
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.tables.time_columns import apply_zone_column, find_time_columns
from tagcast.adapters.files.tables.timing import times_results
from tagcast.adapters.files.tables.undated import with_date_from_parts, with_elapsed_time, with_row_order
from tagcast.adapters.files.wanted import WantedNames, plain_name
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

_MAX_TABLES = 500
_DATUM = r"^[-+<>]?[.,]?[0-9]|[0-9]:[0-9]"  # a number or a stamp
_MAX_SHIFTED_SHARE = 0.1  # of the rows; more is a fault of the whole file
_MIN_ON_EVERY_ROW = 0.8  # of the rows, allowing for footers
_MIN_FILLED = 0.1  # of its rows; a column with fewer numbers holds remarks or totals


def find_tables(grid: Grid, asked: WantedNames, reading: ReadOptions) -> list[ExportTable]:
    """Usually one. Exports pasted under one another, and a logger's sections, make several."""
    stated = stated_header(grid, reading)
    try:
        return _stacked_tables(grid, stated, asked, reading)
    except NoTableError:
        by_heat = with_row_order(grid, asked.labels) if asked.by_heat else None
        dated = with_date_from_parts(grid) or by_heat or with_elapsed_time(grid, stated, reading)
        if dated is None:
            raise
        return _stacked_tables(dated, stated, asked, reading)


def stated_header(grid: Grid, reading: ReadOptions) -> int | None:
    """The grid's row for --header-row. One option serves all files, so it is None for one that has values there."""
    row = None if reading.header_row is None else reading.header_row - grid.first_line
    return row if row is not None and may_hold_names(grid, row) else None


def _stacked_tables(grid: Grid, stated: int | None, asked: WantedNames, reading: ReadOptions) -> list[ExportTable]:
    notes = list(grid.notes)
    if stated is not None and stated > 1:  # only the row over the names may still say something of them
        grid, stated = grid.part(stated - 1, grid.cells.height), 1
    header = find_header(grid, asked.names, stated)
    starts = [0, *_later_headers(grid, header)]
    if len(starts) > _MAX_TABLES:
        raise UserError(f"{grid.where} holds over {_MAX_TABLES} tables with different headings; export it as one")
    parts = [grid.part(start, stop) for start, stop in pairwise([*starts, grid.cells.height])]
    main = parts[0] if stated is not None else max(parts, key=lambda part: part.cells.height)
    main_clock = _time_heading(grid, header.row if main is parts[0] else main.first_line - grid.first_line)
    tables = []
    for part, row in zip(parts, [header.row, *starts[1:]], strict=True):
        lines = f"lines {part.first_line} to {part.first_line + part.cells.height - 1}"
        if _time_heading(grid, row) != main_clock and not _mentions(part, asked):
            notes.append(f"Left out {lines}: a table of another kind.")
            continue
        try:
            tables.append(_table(part, header if part is parts[0] else find_header(part, asked.names), asked, reading))
        except NoTableError:
            if part is main:
                raise
            notes.append(f"Left out {lines}: no times there.")
    tables[0].notes[:0] = notes
    return tables


def _time_heading(grid: Grid, row: int) -> str:
    return next((name for name in map(tidy, grid.cells.row(row)) if name in words.TIME), "")


def _mentions(grid: Grid, asked: WantedNames) -> bool:
    """Whether it is a lab's table, or has a wanted name as a heading or among the tags of a long table."""
    headings = {plain_name(tidy(cell)) for row in grid.cells.head(5).rows() for cell in row}
    if headings & set(map(plain_name, asked.names)) or any(map(words.SAMPLED.within, filter(None, grid.cells.row(0)))):
        return True
    names = [name.lower() for name in asked.names]
    return bool(names) and grid.cells.select(pl.any_horizontal(pl.all().str.to_lowercase().is_in(names).any())).item()


def _later_headers(grid: Grid, header: Header) -> list[int]:
    """Rows that head a time column, beside other names than before."""
    names = [tidy(cell) for cell in grid.cells.row(header.row)]
    clock = _time_heading(grid, header.row) or (header.headings[0].name and names[0])
    body = grid.cells[header.body :]
    if clock:
        again = pl.any_horizontal(pl.all().eq_missing(clock))
    else:
        known = [each.name for each in header.headings if each.name]
        again = pl.nth(0).is_null() & pl.any_horizontal(pl.all().is_in(known))
    starts: list[int] = []
    for row in sorted({*body.select(again).to_series().arg_true(), *_section_headers(body)}):
        cells = [tidy(cell) for cell in body.row(row)]
        if cells != names and sum(map(bool, cells)) > 1:
            starts.append(header.body + row)
            names = cells
    return starts


def _section_headers(body: pl.DataFrame) -> list[int]:
    """Rows of words, one of them for a time, that follow a blank row or a title."""
    worded = body.with_row_index("row")[1:]
    for name in body.columns:
        worded = worded.filter(~pl.col(name).str.contains(_DATUM).fill_null(False))
        if worded.is_empty():
            return []
    rows = worded["row"].to_numpy().astype(np.int64)
    filled = pl.sum_horizontal(pl.all().is_not_null())
    cells, cells_before = (body[at].select(filled).to_series().to_numpy() for at in (rows, rows - 1))
    return [
        row
        for row in rows[(cells > 1) & (cells_before <= 1)].tolist()
        if any(cell in words.TIME or words.SAMPLED.within(cell) for cell in filter(None, body.row(row)))
    ]


def _table(grid: Grid, header: Header, asked: WantedNames, reading: ReadOptions) -> ExportTable:
    body = grid.cells[header.body :]
    lines = np.arange(body.height) + grid.first_line + header.body
    table = ExportTable(grid.where, grid.separator, header.headings, body.get_columns(), lines, list(range(body.width)))
    table.sheet = grid.sheet
    if grid.fields is not None:
        fields, named = grid.fields[header.body :], int(grid.fields[header.row])
        _drop_shifted(table, fields, named + _skip_spare_fields(table, named))
    table.time_columns = find_time_columns(table, reading.time_column, asked)
    if not table.time_columns:
        names = ", ".join(filter(None, (heading.name for heading in table.headings[:12])))
        raise NoTableError(f"{grid.where} has no time column among {names}; export it with time stamps")
    apply_zone_column(table, asked, reading.timezone)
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
            "last column of numbers has no name. Give each column one name"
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


def _skip_spare_fields(table: ExportTable, named: int) -> int:
    """Where every row has empty fields that the row of names lacks, moves the names past them. Gives their number."""
    filled = [i for i, cells in enumerate(table.cells) if cells.count()]
    width = max(filled, default=0) + 1
    spare = [i for i in range(width) if i not in filled]
    if not spare or len(filled) != named or not all(table.name(i) for i in range(1, named)):
        return 0
    if table.cells[width - 1].count() < _MIN_ON_EVERY_ROW * table.cells[filled[0]].count():
        return 0
    names = iter(table.headings)
    table.headings = [next(names) if i in filled else Heading("") for i in range(len(table.cells))]
    table.notes.append(
        f"The rows have more fields than names, so field {spare[0] + 1}, which is always empty, was given none."
    )
    return len(spare)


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
