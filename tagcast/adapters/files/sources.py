"""From paths to columns: every file, and in a workbook the sheets that matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import check_zone, date_order
from tagcast.adapters.files.cells.stamps import DatePart
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.adapters.files.layouts.shapes import read_columns
from tagcast.adapters.files.tables.finder import find_tables, stated_header
from tagcast.adapters.files.tables.grids import ExportFile, Grid, frame_grid, load_file, read_grids
from tagcast.adapters.files.tables.header import NoTableError
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.tables.undated import ROW_ORDER
from tagcast.adapters.files.wanted import WantedNames, plain_name
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

_RARE_FACTOR = 2  # the tests of one lab report differ in number by less, and process data outnumbers them by more


@dataclass(eq=False)
class ExportSource:
    """A file, or one sheet of it."""

    path: Path
    where: str
    sheet: str | None
    hidden: bool
    columns: list[TagColumn] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    time_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    days: list[DatePart] = field(default_factory=list)
    waiting: list[ExportTable] = field(default_factory=list)  # for the other files to show the order of its dates
    error: UserError | None = None  # matters only if the sheet does
    names_lab: bool = False
    zone_assumed: bool = False
    fits_header_row: bool = False

    @property
    def in_row_order(self) -> bool:
        return ROW_ORDER in self.time_columns

    def most_values(self, asked: WantedNames, labs: bool) -> int:
        """The length of its longest input, or of its longest lab."""
        fit = (c for c in self.columns if asked.is_lab(c.heading.name) == labs and (labs or not c.unfit))
        return max((len(column.times) for column in fit), default=0)

    def is_lab_report(self, others: Sequence["ExportSource"], asked: WantedNames) -> bool:
        """Whether all here is about as rare as the lab, while the process data is in one of the others."""
        inputs, names = self.most_values(asked, labs=False), [column.heading.name for column in self.columns]
        return inputs <= _RARE_FACTOR * self.most_values(asked, labs=True) and any(
            other.most_values(asked, labs=False) > _RARE_FACTOR * inputs and not other.holds(names) for other in others
        )

    def holds(self, names: Sequence[str]) -> bool:
        return bool({plain_name(column.heading.name) for column in self.columns} & set(map(plain_name, names)))


def read_sources(
    paths: Sequence[Path | ExportFile | pl.DataFrame], asked: WantedNames, reading: ReadOptions
) -> list[ExportSource]:
    if not paths:
        raise UserError("name at least one file to read")
    check_zone(reading.timezone)
    named = list(dict.fromkeys(each for each in paths if not isinstance(each, pl.DataFrame)))
    frames = [frame_grid("the table", each.lazy()) for each in paths if isinstance(each, pl.DataFrame)]
    files = [[_open(Path(grid.where), grid, asked, reading)] for grid in frames]
    for each in named:
        file = each if isinstance(each, ExportFile) else load_file(Path(each))
        files.append([_open(file.path, grid, asked, reading) for grid in read_grids(file, reading.encoding)])
    everything = [source for sheets in files for source in sheets]
    for source in everything:
        if source.waiting:
            elsewhere = [day for other in everything if other is not source for day in other.days]
            _read(source, elsewhere, asked, reading)
    sheets = [source.sheet for source in everything if source.sheet is not None]
    if reading.sheet is not None and reading.sheet not in sheets:
        has = f"the sheets are {', '.join(sheets)}" if sheets else "that option is for workbooks"
        where = ", ".join(dict.fromkeys(str(source.path) for source in everything))
        raise UserError(f"{where}: there is no sheet {reading.sheet!r} for --sheet; {has}")
    sources = [source for sheets_ in files for source in _choose(sheets_, asked, reading, alone=len(files) == 1)]
    _check_stated(sources, reading)
    untimed = [source.where for source in sources if source.in_row_order]
    if untimed and len(sources) > 1:
        raise UserError(f"{untimed[0]} has no time column, so its rows cannot be matched with other files or sheets")
    for source in sources:
        if len(sources) > 1 or asked.wants(source.path.stem):
            name_after_file(source, asked)
    _name_places(sources, asked)
    return sources


def _check_stated(sources: list[ExportSource], reading: ReadOptions) -> None:
    """A row or a column that an option names must be in one of the files."""
    files = ", ".join(source.where for source in sources)
    if reading.header_row is not None and not any(source.fits_header_row for source in sources):
        raise UserError(f"{files}: row {reading.header_row} holds no names above values; leave out --header-row")
    times = [name for source in sources for name in source.time_columns]
    others = [name for source in sources for name in source.headings if name not in times]
    for option, name, kind, known in (
        ("--time-column", reading.time_column, "times", times),
        ("--tag-column", reading.tag_column, "tag names", others),
        ("--value-column", reading.value_column, "values", others),
    ):
        if name is not None and name not in known:
            listed = ", ".join(words.nearest(name, list(dict.fromkeys(filter(None, known))), 12)) or "unnamed"
            raise UserError(f"{files}: {option} {name!r} is no column of {kind}; those are {listed}")


def _open(path: Path, grid: Grid, asked: WantedNames, reading: ReadOptions) -> ExportSource:
    source = ExportSource(path, grid.where, grid.sheet, grid.hidden)
    if grid.sheet is not None and grid.cells.width and asked.labs:
        source.names_lab = grid.cells.select(pl.any_horizontal(pl.all().is_in(list(asked.labs)).any())).item()
    source.fits_header_row = stated_header(grid, reading) is not None
    try:
        source.waiting = find_tables(grid, asked, reading)
    except UserError as error:
        source.error = error
    source.days = [day for table in source.waiting for day in table.days()]
    if all(day.fixed for day in source.days):  # read at once, so that only one file's text is held at a time
        _read(source, [], asked, reading)
    return source


def _read(source: ExportSource, elsewhere: list[DatePart], asked: WantedNames, reading: ReadOptions) -> None:
    tables, source.waiting = source.waiting, []
    try:
        order, note = date_order(source.days, elsewhere, reading.date_order, source.where)
        source.notes += filter(None, [note])
        for table in tables:
            source.columns += read_columns(table, order, asked, reading)
            source.headings += [heading.name for heading in table.headings]
            source.time_columns += [name for clock in table.time_columns for name in (*clock.names, clock.name)]
            source.notes += table.notes
            source.zone_assumed |= bool(table.zones_assumed)
    except UserError as error:
        source.error = error


def _choose(sheets: list[ExportSource], asked: WantedNames, reading: ReadOptions, alone: bool) -> list[ExportSource]:
    tables = [sheet for sheet in sheets if not isinstance(sheet.error, NoTableError)] or sheets
    tables = [sheet for sheet in tables if not sheet.hidden] or tables
    with_lab = [sheet for sheet in tables if sheet.holds(asked.labs) or (sheet.error and sheet.names_lab)]
    stated = [sheet for sheet in sheets if sheet.sheet is not None and sheet.sheet == reading.sheet]
    if not stated and len(asked.labs) == 1:
        _check_apart(with_lab, asked.labs[0])
    chosen = list(stated or with_lab)
    others = [sheet for sheet in tables if sheet not in (*chosen, *with_lab)]
    if stated and not stated[0].holds(asked.labs):
        others = []
    lacking = [name for name in asked.names if not any(sheet.holds([name]) for sheet in chosen)]
    inputs_here = any(s.most_values(asked, labs=False) and not s.is_lab_report(others, asked) for s in chosen)
    if asked.inputs is None and (not chosen or (alone and not inputs_here)):
        chosen += [sheet for sheet in others if not (stated and sheet.error)]  # the process data is kept apart
    else:
        chosen += [sheet for sheet in others if sheet.holds(lacking)]
    chosen = [sheet for sheet in sheets if sheet in chosen] or tables[:1]
    for source in chosen:
        if source.error:
            raise source.error
    if not chosen:
        raise UserError("the workbook has no sheets")
    if len(sheets) > 1:
        left = ", ".join(sheet.sheet or "" for sheet in sheets if sheet not in chosen)
        note = f"Used sheet {', '.join(sheet.sheet or '' for sheet in chosen)}"
        chosen[0].notes.insert(0, note + (f", and not {left} (--sheet says otherwise)." if left else "."))
    return chosen


def _check_apart(sheets: list[ExportSource], lab: str) -> None:
    """Sheets that continue one another are one record. Those that overlap may be two lines of the plant."""
    columns = [
        c for sheet in sheets for c in sheet.columns if plain_name(c.heading.name) == plain_name(lab) and len(c.times)
    ]
    spans = sorted((int(column.times.min()), int(column.times.max()), column.where) for column in columns)
    if any(later[0] < earlier[1] and later[2] != earlier[2] for earlier, later in pairwise(spans)):
        names = ", ".join(sheet.sheet or "" for sheet in sheets)
        raise UserError(
            f"{sheets[0].path}: the sheets {names} hold {lab} for the same period; choose one, as in "
            f"--sheet {sheets[-1].sheet!r}"
        )


def _name_places(sources: list[ExportSource], asked: WantedNames) -> None:
    """Namesakes from different sample points, or from sheets that run side by side, are named with their place."""
    namesakes: dict[str, list[tuple[ExportSource, int]]] = {}
    for source in sources:
        for i, column in enumerate(source.columns):
            if len(column.times):
                name = column.heading.name.removeprefix(f"{column.heading.place}/")
                namesakes.setdefault(name, []).append((source, i))
    for found in namesakes.values():
        points = {source.columns[i].heading.point for source, i in found} - {""}
        by_book: dict[Path, list[TagColumn]] = {}
        for source, i in found:
            by_book.setdefault(source.path, []).append(source.columns[i])
        for source, i in found:
            column = source.columns[i]
            others = (other for other in by_book[source.path] if other.where != column.where)
            if len(points) > 1:
                heading = column.heading
            elif not asked.is_lab(column.heading.name) and any(_run_side_by_side(column, other) for other in others):
                heading = replace(column.heading, group=source.sheet or "")
            else:
                continue
            source.columns[i] = replace(column, heading=replace(heading, name=heading.full_name))


def _run_side_by_side(one: TagColumn, other: TagColumn) -> bool:
    """Whether two columns cover much the same period with different values."""
    if (one.arrived is None) != (other.arrived is None):
        return False  # an analyser's value and the lab's: the input is the former
    overlap = min(one.times.max(), other.times.max()) - max(one.times.min(), other.times.min())
    _, here, there = np.intersect1d(one.times, other.times, return_indices=True)
    alike = np.isclose(one.values[here], other.values[there], rtol=1e-3, equal_nan=True)
    return bool(2 * overlap > min(np.ptp(one.times), np.ptp(other.times)) and 2 * alike.sum() <= len(alike))


def name_after_file(source: ExportSource, asked: WantedNames) -> None:
    """Some historians save each tag to its own file or sheet, under the heading `Value`."""
    fit = [column for column in source.columns if column.heading.name in words.VALUE]
    if (
        len(fit) == 1
        and not asked.wants(fit[0].heading.name)
        and all(c.unfit for c in source.columns if c is not fit[0])
    ):
        unnamed = source.sheet is None or source.sheet in ("Sheet1", "Tabelle1", "Feuil1", "Hoja1", "Лист1")
        name = source.path.stem if unnamed else str(source.sheet)
        source.columns = [
            replace(c, heading=replace(c.heading, name=name)) if c is fit[0] else c for c in source.columns
        ]
        source.notes.append(f"Named the column {fit[0].heading.name} after its file or sheet: {name}.")
