"""Finding the table in a grid: its names among titles, descriptions and units, and where its rows begin."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.cells.stamps import numeric_time, read_stamps
from tagcast.adapters.files.tables.grids import Grid
from tagcast.adapters.files.wanted import spellings
from tagcast.errors import UserError

_TOP_ROWS = (40, 1000)  # where the table must begin; the short look is enough for most files
# How much a cell counts for its row being the names: tags are mostly one word, and descriptions several.
_WORD, _PHRASE, _OVER_TIMES, _NUMBER_OR_UNIT = 1.2, 1.0, 0.5, 0.3
_APART = 1.5  # counts against a row that a blank one parts from the values, as it does a title
_NUMBER = r"^[<>≤≥=\"' ]*[-+−(]?[.,]?[0-9][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?[-)\"]?\s?(?:%|°?\pL{0,3})$"


class NoTableError(UserError):
    """Expected of some sheets in a workbook."""


@dataclass(frozen=True)
class Heading:
    """What stands above one column."""

    name: str
    unit: str = ""
    description: str = ""
    group: str = ""  # the heading or title over its columns, or its sheet
    point: str = ""  # the sample point that a column of its table gives

    @property
    def place(self) -> str:
        """What tells it from a namesake."""
        return self.group or self.point

    @property
    def full_name(self) -> str:
        return f"{self.place}/{self.name}" if self.place and not self.name.startswith(f"{self.place}/") else self.name


@dataclass(frozen=True)
class Header:
    """A table's headings, and where they end."""

    headings: list[Heading]
    row: int  # that of the names
    body: int  # the first row of values


@dataclass(frozen=True)
class _TopRows:
    """The first rows of a grid, cell by cell."""

    text: list[list[str]]
    filled: NDArray[np.bool_]
    stamp: NDArray[np.bool_]
    number: NDArray[np.bool_]


def find_header(grid: Grid, asked: Collection[str], stated_row: int | None = None) -> Header:
    """`stated_row` is the row of the grid that holds the names, if the user has said so."""
    after = 0 if stated_row is None else stated_row + 1
    for rows in _TOP_ROWS if grid.cells.width > 1 else ():
        for numeric in (False, True):
            top = _look(grid.cells.head(rows), numeric)
            first = _first_data_row(top, after, whole=rows >= grid.cells.height)
            if first is not None:
                return _header(grid, top, first, {words.folded(name) for name in asked}, stated_row)
    filled = [row for row in grid.cells.head(50).rows() if any(row)]
    if len(filled) < 2:
        raise NoTableError(f"{grid.where} has no rows of values")
    if grid.cells.width == 1:
        raise NoTableError(
            f"{grid.where} has only one column; it needs times and values, parted by commas, semicolons, tabs or bars"
        )
    lines = [" | ".join(cell or "" for cell in row)[:80] for row in filled]
    raise NoTableError(
        f"{grid.where} has no time column: none holds dates such as 2024-03-11 06:30, seconds since 1970 or Excel's "
        f"days. It begins {' and '.join(map(repr, lines[:2]))}. Export it with time stamps"
    )


def may_hold_names(grid: Grid, row: int) -> bool:
    """Whether the grid has such a row, with values under it and none in it."""
    if not 0 <= row < grid.cells.height - 1:
        return False
    top = _look(grid.cells[row : row + 2], numeric=False)
    is_dated = (top.stamp[0] & top.stamp[1]).any() and top.number[0].any()
    numbers_again = top.number[0].any() and (top.number[0] == top.number[1])[top.filled.all(axis=0)].all()
    return bool(top.filled[0].any() and not is_dated and not numbers_again)


def tidy(cell: str | None) -> str:
    """A name on one line, without the apostrophe that keeps it from being a formula."""
    name = " ".join(unicodedata.normalize("NFC", cell or "").replace("\ufeff", "").replace("\u200b", "").split())
    return re.sub(r"^'(?=[=+\-@])", "", name)


def _look(cells: pl.DataFrame, numeric: bool) -> _TopRows:
    flat = pl.concat(cells.get_columns())

    def table(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return flags.reshape(cells.width, cells.height).T

    number = flat.str.contains(_NUMBER).fill_null(False).to_numpy()
    stamp = np.zeros(len(flat), bool)
    maybe = ~flat.str.contains(r"^-?[0-9]{0,7}(?:[.,][0-9]+)?$").fill_null(True).to_numpy()
    stamp[maybe] = read_stamps(flat.filter(maybe)).dated
    if numeric:
        stamp |= numeric_time(plain_numbers(flat))
    else:
        stamp &= ~flat.str.contains(r"^[0-9]+$").fill_null(False).to_numpy()
    text = [[tidy(cell) for cell in row] for row in cells.rows()]
    return _TopRows(text, table(flat.is_not_null().to_numpy()), table(stamp), table(number & ~stamp))


def _first_data_row(top: _TopRows, start: int, whole: bool) -> int | None:
    """A title may hold a date too, but it is not followed by rows like itself."""
    rows = start + np.flatnonzero(top.filled[start:].any(axis=1))
    stamp, number = top.stamp[rows], top.number[rows].any(axis=1)
    follows = np.append((stamp[:-1] & stamp[1:]).any(axis=1), False)[: len(rows)]
    tests = [follows & number & np.roll(follows, -1)]
    if whole or len(top.text) == _TOP_ROWS[-1]:
        dated = stamp.any(axis=1) & (top.filled[rows].sum(axis=1) > 1)
        last = np.flatnonzero(dated).max(initial=0)
        last_run = np.arange(len(rows)) > np.flatnonzero(~dated[:last]).max(initial=-1)
        tests += [follows & number, dated & last_run, stamp.any(axis=1)]  # the last: all values are blank
    return next((int(rows[np.argmax(test)]) for test in tests if test.any()), None)


def _header(grid: Grid, top: _TopRows, first: int, asked: set[str], stated: int | None) -> Header:
    used = top.filled[first:].any(axis=0)
    timed = top.stamp[first]
    values = np.flatnonzero(used & ~timed if (used & ~timed).any() else ~timed)
    above = [row for row in range(first) if top.filled[row].any() and not (top.stamp[row] & timed).any()]
    above = above or [row for row in range(min(first, 1)) if not top.number[row].any()]  # the start time, then names

    def names_in(row: int) -> dict[str, float]:
        """Each with how much it looks like a name."""
        cells = top.text[row]
        names = {cells[i]: _likeness(cells[i], top.number[row, i]) for i in values if cells[i]}
        if timed.sum() > 1 and not names:  # where each tag has its own times, its name may stand above those
            names = {cells[i]: min(_likeness(cells[i], top.number[row, i]), _OVER_TIMES) for i in np.flatnonzero(timed)}
            names.pop("", None)
        return names

    def merit(row: int) -> float:
        """About the number of names in the row. `Value` twice decides."""
        cells = top.text[row]
        labels = [cells[i] for i in np.flatnonzero(timed)]
        return float(
            sum(names_in(row).values())
            + any(label in words.TIME or label in words.TAG or label in words.MAYBE_TAG for label in labels)
            - len(values) * any(label in words.UNIT or label in words.DESCRIPTION for label in labels)
            + 3 * len(values) * (sum(cells[i] in words.VALUE for i in values) > 1)
            - _APART * (row < above[-1] and not top.filled[row : above[-1]].any(axis=1).all())
        )

    def has_asked_name(row: int) -> bool:
        names = names_in(row)
        return 2 * len(names) >= len(values) and any(
            words.folded(name) in asked and name not in words.VALUE for name in names
        )

    def holds_values(row: int) -> bool:
        """A query's start time may stand in a row of units."""
        if (top.stamp[row] & timed).any():
            return bool(top.number[row].any()) or not any(words.is_unit(top.text[row][i]) for i in values)
        return bool(2 * top.number[row].sum() > top.filled[row].sum())

    def header_at(row: int) -> Header:
        body = next(filter(holds_values, range(row + 1, first)), first)
        return Header(_headings(top, row, body, values, timed, alone=stated is not None), row, body)

    row = max(above, key=merit, default=None) if stated is None else stated
    if row is None or not (any(top.text[row][i] for i in values) or top.filled[row, timed].sum() > 1):
        raise NoTableError(f"{grid.where} has no row of names above its values; add one")
    header = header_at(row)
    if stated is not None or any(asked & spellings(each.name) for each in header.headings):
        return header
    return header_at(max(filter(has_asked_name, above), key=merit, default=row))


def _likeness(cell: str, is_number: bool) -> float:
    return _NUMBER_OR_UNIT if is_number or words.is_unit(cell) else _PHRASE if " " in cell else _WORD


def _headings(
    top: _TopRows, row: int, body: int, values: NDArray[np.int64], timed: NDArray[np.bool_], alone: bool
) -> list[Heading]:
    """The names in `row`, with what the rows around it add. If it counts `alone`, they add no names."""
    names = ["" if stamp else name for name, stamp in zip(top.text[row], top.stamp[row], strict=True)]
    blank = [""] * len(timed)
    units, descriptions, places = blank, blank, list(blank)
    around = [list(top.text[below]) for below in range(row + 1, body)]
    over = top.text[row - 1] if row and not top.stamp[row - 1].any() else blank
    under = around[0] if around else blank
    for group in () if alone else _groups(names, values):
        if len(group) > 1 and all(under[i] and not words.is_unit(under[i]) for i in group):
            title = names[group[0]]
            for i in group:
                names[i], places[i], under[i] = (title, "", "") if under[i] in words.VALUE else (under[i], title, "")
    if sum(map(bool, over)) > 1:
        for group in () if alone else _groups(over, values):
            for i in group:
                places[i] = places[i] or (over[group[0]] if names[i] and len(group) > 1 else "")
                names[i] = names[i] or over[i]
        if sum(names[i] in words.VALUE for i in values) > 1:
            names, places = _spread(over, names, timed), blank
        elif sum(map(bool, over)) > max(1, len(values) / 2):
            # Over a time and value pair, the description often stands above the time.
            paired = timed.sum() > 1
            around.append(
                [cell or (over[i - 1] if paired and i and timed[i - 1] else "") for i, cell in enumerate(over)]
            )
    for cells in around:
        given = [cells[i] for i in values if cells[i] and not cells[i].startswith("--") and cells[i] not in words.VALUE]
        label = cells[0] if 0 not in values else ""
        if label in words.UNIT or (
            label not in words.DESCRIPTION and 2 * sum(map(words.is_unit, given)) >= len(given) > 0
        ):
            units = cells
        elif given and (descriptions is blank or label in words.DESCRIPTION):
            descriptions = cells
        # The time column is often named in the last row of the header.
        names = [
            cell if clock and cell in words.TIME and name not in words.TIME else name
            for name, cell, clock in zip(names, cells, timed, strict=True)
        ]
    return [
        Heading(name, re.sub(r"^[\[(](.*)[\])]$", r"\1", unit) or words.split_unit(name)[1], description, place)
        for name, unit, description, place in zip(names, units, descriptions, places, strict=True)
    ]


def _groups(cells: list[str], values: NDArray[np.int64]) -> list[list[int]]:
    """The columns of values that each filled cell spans, as a merged heading does the empty cells on its right."""
    groups: list[list[int]] = []
    for i in values.tolist():
        if cells[i]:
            groups.append([i])
        elif groups and groups[-1][-1] == i - 1:
            groups[-1].append(i)
    return groups


def _spread(over: list[str], names: list[str], timed: NDArray[np.bool_]) -> list[str]:
    """A tag's name stands once above its group of columns."""
    spread, tag = [], ""
    for upper, name, clock in zip(over, names, timed, strict=True):
        tag = upper or ("" if clock else tag)
        spread.append(tag if tag and name in words.VALUE else name)
    return spread
