"""Number cells as plants write them: either decimal mark, grouped digits, detection limits, units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.sentinels import HUGE, is_sentinel

# A value is garbage from a controller if it is over this size, and this many times its column's median.
_ABSURD_SIZE, _ABSURD_RATIO = 1e8, 1e5
_HONEST_SENTINELS = -999, 999_999  # within this range, only the sensor can tell a sentinel from a measurement
_OTHER = {"point": "comma", "comma": "point"}
_MARK = {"point": ".", "comma": ","}
_FORM = {
    name: rf"^[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2,3}})*[{group}][0-9]{{3}})(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_LIMIT = r"^(?:[<>]=?|[≤≥])\s*"
_SUFFIX = r"^([+-]?[0-9.,]*[0-9]) ?([%‰°]\pL?|\pL{1,5}[23]?(?:/\pL{1,4}[23]?)?)$"
_SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "wahr": 1.0, "falsch": 0.0}


class NumberColumn(NamedTuple):
    """A column of cells as numbers, with what was noticed in reading them."""

    values: NDArray[np.float64]  # NaN where the cell is empty or no number
    limits: int = 0  # cells such as <0.05
    unit: str = ""
    note: str = ""
    ambiguity: str = ""  # what to ask the user, where cells such as 1,234 were left as NaN


@dataclass
class _BothWays:
    """A column read both ways."""

    text: pl.Series
    read: dict[str, NDArray[np.float64]]
    limits: int
    unit: str
    note: str = ""

    def only(self, mark: str) -> NDArray[np.bool_]:
        return np.isfinite(self.read[mark]) & np.isnan(self.read[_OTHER[mark]])

    def grouped(self, mark: str) -> NDArray[np.bool_]:
        """Cells such as 1.233.333, which are numbers only if the other sign groups their digits."""
        has_mark: NDArray[np.bool_] = self.text.str.contains(_MARK[mark], literal=True).fill_null(False).to_numpy()
        return self.only(mark) & ~has_mark

    def marks(self, by_grouping: bool = True) -> set[str]:
        """The decimal marks that some cell proves. A column of remarks proves nothing."""
        if 2 * np.isfinite(np.fmax(*self.read.values())).sum() < self.text.count():
            return set()
        return {mark for mark in _MARK if (self.only(mark) & (by_grouping | ~self.grouped(mark))).any()}

    def drop_spoiled(self, name: str, decimal_marks: set[str]) -> None:
        """One sign cannot both mark decimals and group digits. A spreadsheet in another locale makes such cells."""
        for mark in decimal_marks:
            spoiled = self.grouped(_OTHER[mark])
            if spoiled.any():
                self.read[_OTHER[mark]][spoiled] = np.nan
                example = self.text[int(np.argmax(spoiled))]
                self.note = f"Cells such as {example} in {name} are no numbers, since the {mark} marks decimals."


def plain_numbers(cells: pl.Series) -> NDArray[np.float64]:
    """For codes and counts, where no cell can be taken two ways."""
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()


def read_labels(cells: pl.Series) -> pl.Series:
    """Heat ids, sample ids and grades, without what spreadsheets add to them.

    >>> read_labels(pl.Series(["4711.0", "007", "'=A"])).to_list()
    ['4711', '007', '=A']
    """
    return cells.str.replace(r"^(-?[0-9]+)[.,]0+$", "${1}").str.replace(r"^'([=+\-@])", "${1}")


def read_numbers(columns: Sequence[tuple[str, pl.Series]], separator: str, decimal: str | None) -> list[NumberColumn]:
    """Read the columns of one table together, since one of them can show how to take `1,234` in another.

    >>> cells = pl.Series(["1.234,5", "<0,05", "Bad"])
    >>> read_numbers([("flow", cells)], ";", None)[0].values.tolist()
    [1234.5, 0.05, nan]
    """
    done: dict[int, NumberColumn] = {}
    both: dict[int, _BothWays] = {}
    marks: set[str] = set()
    for i, (_, cells) in enumerate(columns):
        proved = _proved_mark(cells)
        mark = proved or ("point" if separator in ("", ",") else None)
        values = _simply(cells, mark) if mark else None
        if values is not None:
            done[i] = NumberColumn(values)
            marks |= {proved} if proved and 2 * np.isfinite(values).sum() >= cells.count() else set()
        else:
            both[i] = _both_ways(cells)
            marks |= both[i].marks(by_grouping=False)
    of_table = marks or ({decimal} if decimal else set())
    for i, read in both.items():
        read.drop_spoiled(columns[i][0], read.marks(by_grouping=False) or (of_table if len(of_table) == 1 else set()))
    marks = marks.union(*(read.marks() for read in both.values()))
    for i, read in both.items():
        done[i] = _choose_reading(read, columns[i][0], separator, marks, decimal)
    return [done[i] for i in range(len(columns))]


def _proved_mark(cells: pl.Series) -> str | None:
    """A quick look for a cell such as 0.123 or 1,5, where the sign cannot be grouping thousands."""
    top = cells.drop_nulls().head(2000)
    proof = top.filter(top.str.contains(r"^-?(?:(?:0|[0-9]{4,})[.,][0-9]+|[0-9]+[.,](?:[0-9]{1,2}|[0-9]{4,}))$"))
    return None if proof.is_empty() else "point" if "." in proof[0] else "comma"


def _simply(cells: pl.Series, mark: str) -> NDArray[np.float64] | None:
    """The usual column, of bare numbers and status text; None for any other. It reads a file three times as fast."""
    if mark == "comma" and cells.str.contains(".", literal=True).any():
        return None
    values = (cells.str.replace(",", ".", literal=True) if mark == "comma" else cells).cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        others = cells.filter(values.is_null()).drop_nulls()
        if others.str.contains(r"^[^\pL\[#]*\d").any() or others.str.to_lowercase().is_in(list(_SWITCH)).any():
            return None
    return _finite(values)


def _finite(values: pl.Series) -> NDArray[np.float64]:
    numbers = values.to_numpy(writable=True)
    extreme = (numbers < _HONEST_SENTINELS[0]) | (numbers > _HONEST_SENTINELS[1])
    if not extreme.any():
        return numbers
    sizes = np.abs(numbers)
    no_value = sizes >= HUGE
    no_value[extreme] |= is_sentinel(numbers[extreme])
    usual = (sizes > 0) & ~no_value
    if (sizes[usual] > _ABSURD_SIZE).any():
        no_value |= sizes > max(_ABSURD_SIZE, _ABSURD_RATIO * np.median(sizes[usual]))
    return np.where(no_value, np.nan, numbers)


def _both_ways(cells: pl.Series) -> _BothWays:
    text, limits, unit = cells, 0, ""
    odd = cells.str.contains(r"[^0-9.,]").arg_true()
    if len(odd):
        tidy = cells.gather(odd).str.normalize("NFKC").str.replace_many(["−", "–"], ["-", "-"]).str.strip_chars("=\"' ")
        limits = int(tidy.str.contains(_LIMIT + "[-0-9.,]").sum())
        tidy = tidy.str.replace(_LIMIT, "").str.replace(r"^\(([0-9.,]+)\)$|^([0-9.,]+)-$", "-${1}${2}")
        grouped = tidy.str.contains(r"^[+-]?[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[^0-9]|$)")
        tidy = tidy.str.replace_all(r"([0-9])[ '’]([0-9])", "${1}${2}").zip_with(grouped, tidy)
        suffixes = tidy.str.extract(_SUFFIX, 2).drop_nulls()
        if suffixes.n_unique() == 1 and 2 * len(suffixes) > cells.count():
            unit, tidy = suffixes[0], tidy.str.replace(_SUFFIX, "${1}")
        switch = tidy.str.to_lowercase().replace_strict(_SWITCH, default=None, return_dtype=pl.Float64)
        if 2 * switch.count() > cells.count():  # elsewhere "Off" is a status, not a zero
            tidy = switch.cast(pl.Int8).cast(pl.String).fill_null(tidy)
        text = cells.clone().scatter(odd, tidy)
    read = {}
    for name, mark in _MARK.items():
        fitting = text.set(~text.str.contains(_FORM[name]).fill_null(True), None)
        digits = fitting.str.replace_all(_MARK[_OTHER[name]], "", literal=True).str.replace(mark, ".", literal=True)
        read[name] = _finite(digits.cast(pl.Float64, strict=False))
    return _BothWays(text, read, limits, unit)


def _choose_reading(cells: _BothWays, name: str, separator: str, marks: set[str], decimal: str | None) -> NumberColumn:
    point, comma = cells.read["point"], cells.read["comma"]
    values = np.where(np.isnan(point), comma, point)
    open_ = np.isfinite(point) & np.isfinite(comma) & (point != comma)
    if not open_.any():
        return NumberColumn(values, cells.limits, cells.unit, cells.note)
    doubtful = cells.text.filter(open_)
    seen = {mark for mark, sign in _MARK.items() if doubtful.str.contains(sign, literal=True).any()}
    sure = np.abs(values[np.isfinite(values) & ~open_ & (values != 0)])
    own = cells.marks()
    if not separator and not cells.text.str.contains(r"\..*,").any():
        own.discard("comma")  # a workbook's true numbers come with points, whatever was typed as text beside them
    mark, note = _decimal_mark(own, marks, seen, sure, separator, decimal)
    ambiguity = ""
    if mark is None and 2 * np.isfinite(values).sum() >= cells.text.count():
        first = int(np.argmax(open_))
        ambiguity = (
            f"{doubtful[0]!r} in column {name} could be {point[first]:g} or {comma[first]:g}; "
            "say which sign marks the decimals with --decimal point or --decimal comma"
        )
    values[open_] = cells.read[mark][open_] if mark else np.nan
    return NumberColumn(values, cells.limits, cells.unit, cells.note or note, ambiguity)


def _decimal_mark(
    own: set[str], table: set[str], seen: set[str], sure: NDArray[np.float64], separator: str, decimal: str | None
) -> tuple[str | None, str]:
    """How to take cells such as 1,234, which hold the marks in `seen`, and what to tell the user of it.

    `own` and `table` are the marks proved by the column and by the whole table; `sure` is its other values.
    """
    if own == seen and len(seen) == 1:
        return next(iter(seen)), ""
    if seen == {"point"} and not own and (not separator or (separator == "," and "comma" not in table)):
        return "point", ""
    if decimal:
        return decimal, ""
    proved = own or table
    hundreds = bool((sure >= 100).any())  # 1,234 as a thousand is at home among 987s, and not among 1.2s
    if len(proved) == 1:
        (mark,) = proved
        if seen == {mark}:
            return mark, ""
        if hundreds or not len(sure):
            return mark, f"Took the {_OTHER[mark]} in numbers such as 1{_MARK[_OTHER[mark]]}234 to group thousands."
    elif not proved and len(seen) == 1 and not hundreds and separator != ",":
        (mark,) = seen
        return mark, f"Took the {mark} in numbers as the decimal mark (--decimal says otherwise)."
    return None, ""
