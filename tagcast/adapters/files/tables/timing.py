"""What each time column of a table means: the row's time, a lab's sample time or its result time."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import NO_TIME, instants, local_times
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.adapters.files.tables.table import ExportTable, TimeColumn
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions
from tagcast.times import DAY

Times = NDArray[np.int64]

_MAX_FOOTER_ROWS, _MAX_UNTIMED_SHARE = 8, 0.1  # rows of values without a time that are left out with only a note


@dataclass(frozen=True)
class TimedColumns:
    """Columns that share their times. A row without one has NO_TIME."""

    columns: list[int]
    times: Times
    local: Times  # a lab's sample time as written, where that names no zone
    sampled: Times | None = None  # where the labs have a sample time apart from the row's time
    arrived: Times | None = None
    names_samples: bool = False  # its headings are those of a lab's table
    opening: int | None = None  # a long table's first time, if every tag has a row then
    ids: pl.DataFrame = field(default_factory=pl.DataFrame)  # each row's sample id and labels, where it has any

    def rows(self, rows: NDArray[np.int64]) -> "TimedColumns":
        sampled, arrived = (None if times is None else times[rows] for times in (self.sampled, self.arrived))
        ids = self.ids[rows] if self.ids.width else self.ids
        return replace(self, times=self.times[rows], local=self.local[rows], sampled=sampled, arrived=arrived, ids=ids)


def pairs(table: ExportTable) -> list[tuple[TimeColumn, list[int]]]:
    """The groups of a table in which tags bring their own time columns; none for any other table."""
    clocks, values = table.time_columns, table.value_columns()
    if len(clocks) < 2 or any(table.name(i) in words.TAG for i in values):
        return []
    starts = [clock.columns[0] for clock in clocks]
    owners = np.searchsorted(starts, values) - 1
    groups = [[i for i, owner in zip(values, owners, strict=True) if owner == k] for k in range(len(clocks))]
    if not all(groups) or any(times_results(clock, table) for clock in clocks[1:]):
        return []
    alike = len({words.as_words(clock.name).rstrip("0123456789 ") for clock in clocks} - {""}) <= 1
    timelike = all(clock.name in words.TIME or _tagged(clock, table) for clock in clocks)
    if not (alike or timelike) and (
        any(len(group) > 1 for group in groups) or any(words.SAMPLED.within(clock.name) for clock in clocks[1:])
    ):
        return []
    for start, group in zip(starts, groups, strict=True):
        # Past an empty time column begins the next pair, which must not borrow the times of this one.
        gaps = [i for i in range(start + 1, group[-1]) if not table.cells[i].count() and table.name(i) in words.TIME]
        if gaps and table.name(group[-1]) and table.cells[group[-1]].count():
            raise UserError(f"{table.where}: {table.name(group[-1])} has no times beside it; export it with its times")
    groups[0] = [i for i in values if i < starts[0]] + groups[0]
    return list(zip(clocks, groups, strict=True))


def times_results(clock: TimeColumn, table: ExportTable) -> bool:
    """Whether the column says when other columns' results were known, and so begins no table of its own."""
    return _is_result_time(clock) and not _tagged(clock, table)


def _tagged(clock: TimeColumn, table: ExportTable) -> bool:
    """Whether the heading names the tag beside it, as in `TI101 Time`."""
    beside = table.headings[clock.columns[-1] + 1 :][:1]
    return (
        bool(beside)
        and words.as_words(clock.name).split()[:1] == words.as_words(beside[0].name).split()[:1]
        and beside[0].name not in words.VALUE
    )


def blocks(
    table: ExportTable, order: str, reading: ReadOptions, groups: NDArray[np.int64] | None
) -> list[TimedColumns]:
    def times(clock: TimeColumn) -> Times:
        table.zones_assumed |= {clock.name} if clock.is_local and reading.timezone is None else set()
        return instants(clock.stamps, order, clock.zone or reading.timezone, groups, table.where, table.notes)

    chosen = [clock for clock in table.time_columns if reading.time_column in (*clock.names, clock.name)]
    paired = pairs(table)
    if paired and len(chosen) != 1:
        return [
            _checked(TimedColumns(columns, times(clock), local_times(clock.stamps, order)), clock, table)
            for clock, columns in paired
        ]
    reported = [clock for clock in table.time_columns if _is_result_time(clock) and clock not in chosen[:1]]
    rest = [clock for clock in table.time_columns if clock not in reported]
    if not rest:
        table.notes.append(f"Took {reported[0].name} as the time of each row, for want of a sample time.")
        rest, reported = reported[:1], []
    sampled = [clock for clock in rest if words.SAMPLED.within(clock.name)]
    sampled.sort(key=lambda clock: any(word in words.as_words(clock.name) for word in ("receiv", "log", "eingang")))
    usual = [clock for clock in rest if all(name in words.TIME for name in clock.names)]
    usual.sort(key=lambda clock: (not np.nan_to_num(clock.stamps.time_of_day).any(), not _zoned(clock)))
    if sampled and usual and not np.nan_to_num(usual[0].stamps.time_of_day).any():
        usual = []
    main = (chosen or usual or sampled or [_first_of_equals(rest, [times(clock) for clock in rest], table)])[0]
    used = [main, *reported]
    row_times, sample_times, arrived = times(main), None, None
    if sampled and sampled[0] is not main and not chosen:
        used.append(sampled[0])
        sample_times = times(sampled[0])
    taken = row_times if sample_times is None else sample_times
    if reported:
        arrived = np.maximum.reduce([_result_times(clock, times(clock), taken, main) for clock in reported])
        table.notes.append(f"Took {' and '.join(clock.name for clock in reported)} as the time each result was known.")
    elif sample_times is not None and (row_times > sample_times)[sample_times != NO_TIME].mean() > 0.5:
        arrived = row_times
        table.notes.append(f"Took {sampled[0].name} as the sample time, and {main.name} as the time of the result.")
    unused = [clock.name or "one without a name" for clock in table.time_columns if clock not in used]
    if unused:
        table.notes.append(
            f"Took the time from {main.name or 'the first time column'}, not {', '.join(unused)} "
            "(--time-column says otherwise)."
        )
    of_samples = main if sample_times is None else sampled[0]
    local = local_times(of_samples.stamps, order)
    block = TimedColumns(table.value_columns(), row_times, local, sample_times, arrived, of_samples in sampled)
    return [_checked(block, main, table)]


def _is_result_time(clock: TimeColumn) -> bool:
    """A `Report date` that is the same on every row is when the file was made."""
    if not words.REPORTED.within(clock.name):
        return False
    stamps, dated = clock.stamps, clock.stamps.dated
    return bool(dated.sum() < 10 or np.ptp(stamps.which[dated]) or np.ptp(np.nan_to_num(stamps.time_of_day[dated])))


def _zoned(clock: TimeColumn) -> bool:
    return any(day and day.offset is not None for day in clock.stamps.days)


def _first_of_equals(clocks: list[TimeColumn], times: list[Times], table: ExportTable) -> TimeColumn:
    """Columns a fixed step apart, such as the start and end of an interval, are equally good, so the first is used."""
    known = np.logical_and.reduce([column != NO_TIME for column in times])
    if any(len(np.unique((column - times[0])[known])) > 1 for column in times[1:]):
        raise UserError(
            f"{table.where} has several time columns ({', '.join(clock.name for clock in clocks)}); name the one "
            f"that the values belong to, as in --time-column {clocks[0].name!r}"
        )
    return clocks[0]


def _result_times(clock: TimeColumn, times: Times, sampled: Times, main: TimeColumn) -> Times:
    known = (times != NO_TIME) & (sampled != NO_TIME)
    if not np.nan_to_num(clock.stamps.time_of_day).any() and (
        np.nan_to_num(main.stamps.time_of_day).any() or (times == sampled).any()
    ):
        return np.where(known, times + DAY, NO_TIME)  # with only a date, a result is sure by the end of that day
    if clock.columns[0] == main.columns[0]:  # both on the sample's date: an earlier time is after midnight
        return np.where(known & (times < sampled), times + DAY, times)
    return times


def _checked(block: TimedColumns, clock: TimeColumn, table: ExportTable) -> TimedColumns:
    """Footers and repeated headings have no time. Many rows of values without one are a fault in the file."""
    timed = block.times != NO_TIME
    if block.sampled is not None:
        timed |= block.sampled != NO_TIME
    rows = np.flatnonzero(~timed)
    holds = np.zeros(len(rows), bool)
    for column in block.columns if len(rows) else ():
        holds |= np.isfinite(plain_numbers(table.cells[column].gather(rows)))
    lost = rows[holds]
    if not len(lost):
        return block
    cell = " ".join(table.cells[column][int(lost[0])] or "" for column in clock.columns).strip()
    first = f"the first on line {table.lines[lost[0]]}" + (f" ({cell[:40]!r})" if cell else "")
    stamp_like = table.cells[clock.columns[-1]].gather(lost).str.contains("[0-9]").fill_null(True).sum()
    if stamp_like > max(_MAX_FOOTER_ROWS, _MAX_UNTIMED_SHARE * timed.sum()):
        others = [each.name for each in table.time_columns if each.name != clock.name and each.stamps.dated[lost].all()]
        raise UserError(
            f"{table.where}: {len(lost):,} rows of values have no readable time, {first}; mend them"
            + (f", or give --time-column {others[0]!r}" if others else "")
        )
    table.notes.append(f"Left out rows without a readable time: {len(lost):,}, {first}.")
    return block
