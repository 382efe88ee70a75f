"""One tag as one table gives it, and whether it is fit to be an input."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.numbers import NumberColumn, read_labels
from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.files.cells.stamps import numeric_time
from tagcast.adapters.files.layouts.results import lab_rows
from tagcast.adapters.files.tables.header import Heading
from tagcast.adapters.files.tables.timing import TimedColumns
from tagcast.adapters.files.wanted import WantedNames

_MIN_ON_LAB_ROWS = 0.6  # of a column's values, for it to be a lab result too
_MIN_RISING = 0.8  # of the steps of a heat or batch number, which wraps now and then

EMPTY = "empty"
LATE = "lab results, not known at their sample time"


@dataclass(frozen=True)
class TagCells:
    """One tag's cells, still as text, in the order of the file."""

    heading: Heading
    cells: pl.Series
    block: TimedColumns
    flaws: pl.Series | None  # as `find_flaws` gives them, where the tag has a quality column
    wide: bool


@dataclass(frozen=True)
class TagColumn:
    """A tag's entries in the order of the file, turned round if the newest came first."""

    where: str
    heading: Heading
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]  # the process rows that it brings to the record
    labels: pl.Series | None = None
    arrived: NDArray[np.int64] | None = None  # NO_TIME where a result has none
    limits: int = 0
    unfit: str = ""  # why it is no input unless asked for
    results: pl.DataFrame | None = None  # of a lab: all that its rows say, as `lab_rows` gives it
    is_optional: bool = False  # nobody asked for it by name
    unknown_quality: str | None = None  # a word in its quality column that is not known to mean good or bad


def build_column(where: str, tag: TagCells, numbers: NumberColumn, asked: WantedNames) -> TagColumn:
    heading, cells, block, wide = tag.heading, tag.cells, tag.block, tag.wide
    bad = None if tag.flaws is None else tag.flaws.is_not_null().to_numpy()
    values, filled = numbers.values, cells.is_not_null().to_numpy()
    times, arrived = block.times, block.arrived
    lab = asked.is_lab(heading.name)
    marker = arrived if block.sampled is None else block.sampled
    if marker is not None:
        if not (lab or _comes_with_labs(filled & (times != NO_TIME), marker, block)):
            arrived = None
        elif block.sampled is not None:
            times = block.sampled
    timed = times != NO_TIME
    unfit = _unfit(heading.name, cells, values, filled & timed, times, wide)
    if bad is not None:
        values, filled = np.where(bad, np.nan, values), filled | (bad & (not wide))
    keep = filled & timed
    rows = times if timed.all() else times[timed]
    labels = _labels(cells, bad).filter(keep) if asked.is_label(heading.name) else None
    if not keep.all():
        times, values, arrived = times[keep], values[keep], None if arrived is None else arrived[keep]
    if len(times) and times[0] > times[-1] and np.sign(np.diff(times)).sum() < 0:
        times, values, arrived = times[::-1], values[::-1], None if arrived is None else arrived[::-1]
        labels = None if labels is None else labels.reverse()
    if arrived is not None and (arrived == NO_TIME).all():
        arrived = None
    heading = replace(heading, unit=heading.unit or numbers.unit)
    unfit = unfit or (LATE if arrived is not None else "")
    may_be_lab = lab or (asked.labs and heading.name in words.VALUE)  # it may yet be named after its file
    results = lab_rows(cells, numbers, tag.flaws, block, wide) if may_be_lab else None
    rows = rows if wide else times
    is_optional = asked.inputs is None and not asked.wants(heading.name)
    unknown = None if tag.flaws is None else next(iter(tag.flaws.filter(tag.flaws != BAD)), None)
    return TagColumn(
        where, heading, times, values, rows, labels, arrived, numbers.limits, unfit, results, is_optional, unknown
    )


def _comes_with_labs(filled: NDArray[np.bool_], marker: NDArray[np.int64], block: TimedColumns) -> bool:
    """In a table of both tags and labs, a tag also has values on the rows that hold no lab result."""
    has_lab = marker != NO_TIME
    if block.sampled is not None and has_lab.mean() > 0.9 and block.arrived is block.times:
        return False  # the row's own time is when these values were known
    fresh = has_lab & np.append(True, marker[1:] != marker[:-1])
    held = block.sampled is not None and fresh.sum() < 0.5 * has_lab.sum()
    return bool((fresh if held else has_lab)[filled].sum() > _MIN_ON_LAB_ROWS * filled.sum())


def _labels(cells: pl.Series, bad: NDArray[np.bool_] | None) -> pl.Series:
    text = read_labels(cells).fill_null("")
    return text if bad is None else text.set(pl.Series(bad), "")


def _unfit(
    name: str,
    cells: pl.Series,
    values: NDArray[np.float64],
    filled: NDArray[np.bool_],
    times: NDArray[np.int64],
    wide: bool,
) -> str:
    good = filled & np.isfinite(values)
    if not filled.any():
        return EMPTY
    # A tag that was down for most of the record still has more different numbers than status texts.
    if 2 * good.sum() < filled.sum() and len(np.unique(values[good])) <= 2 * cells.filter(filled & ~good).n_unique():
        return "text, not numbers"
    numbers = values[good]
    if len(numbers) > 2 and numeric_time(numbers[:1]).all() and numeric_time(numbers).all():
        seconds = (times[good] - times[good][0]).astype(float)
        least = 0.999 if words.TIMELIKE.within(name) else 1 - 1e-8
        if np.ptp(numbers) and np.ptp(seconds) and np.corrcoef(numbers, seconds)[0, 1] > least:
            return "the time again"
    if not wide or (numbers[:100] % 1).any() or (numbers % 1).any() or words.AGE.within(name):
        return ""
    in_file, in_time = np.diff(numbers), np.diff(numbers[np.argsort(times[good], kind="stable")])
    if len(numbers) > 4 and any((steps == 1).all() or (steps == -1).all() for steps in (in_file, in_time)):
        return "only counts the rows"
    numbered = words.NUMBERING.within(name) or name.endswith(("#", "№"))
    if (
        words.ID.within(name)
        or name.rpartition("/")[2] in words.PLACE
        or (numbered and len(in_time) and (in_time >= 0).mean() > _MIN_RISING and in_time.any())
    ):
        return "an id"
    return ""
