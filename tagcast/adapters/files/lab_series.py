"""One lab's rows from all tables as one series of results."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.files.filling import Filling, find_samples
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.adapters.files.layouts.results import NO_IDS, apply_cancellations, ids_start_again, with_stamps
from tagcast.adapters.files.merge import check_conflicts, fill_arrivals, unit_and_description
from tagcast.errors import UserError
from tagcast.events import Sample, Series


def lab_series(name: str, parts: Sequence[TagColumn], process: NDArray[np.int64] | None, notes: list[str]) -> Series:
    """The results at their sample times. `process` are the times at which a typical input has a value."""
    parts = _without_copies(name, parts, notes)
    tables = [
        part.results.filter(~pl.col("is_gap")).with_columns(part=i)
        for i, part in enumerate(parts)
        if part.results is not None
    ]
    rows = with_stamps(pl.concat(tables, how="diagonal"))
    if ids_start_again(rows):
        rows = rows.with_columns(NO_IDS)
    rows, others = apply_cancellations(rows)
    cancelled = others.filter(pl.col("flaw") == BAD)
    if rows.is_empty():
        raise UserError(f"{parts[0].where}: {name} holds no good numbers, so there is nothing to learn{_hint(tables)}")
    rows = _one_for_each_report(name, parts, rows, notes)
    keep, filling = find_samples(rows, process)
    if not keep.all():
        notes.append(
            f"Kept {keep.sum():,} of the {len(keep):,} values of {name} as samples; the others are {filling.value}. "
            "Each counts as sampled at the row where it first appears."
        )
        rows = rows.filter(keep)
    has_ids = rows["sample_id"].count() > 0
    unit, description = unit_and_description(parts)
    return Series(
        rows["time"].to_numpy(writable=True),
        rows["value"].to_numpy(writable=True),
        arrived=rows["reported"].to_numpy(writable=True) if rows["reported"].count() else None,
        unit=unit,
        description=description,
        sample_ids=rows["sample_id"].fill_null("").to_list() if has_ids else None,
        stamps=None if rows["stamp"].null_count() else rows["stamp"].to_numpy(writable=True),
        held=filling is Filling.HELD,
        is_table=filling is Filling.NONE and (process is None or rows["in_lab_table"].all() or has_ids),
        cancelled=tuple(
            Sample(name, time, np.nan, reported=reported or time, cancelled=True, sample_id=sample_id, stamp=stamp)
            for time, reported, sample_id, stamp in cancelled.select("time", "reported", "sample_id", "stamp").rows()
        ),
    )


def _hint(tables: list[pl.DataFrame]) -> str:
    unknown = pl.concat(table.drop_nulls("value")["flaw"] for table in tables).replace(BAD, None).drop_nulls()
    if unknown.is_empty():
        return ""
    word = unknown.mode().sort()[0]
    return f"; if the quality {word!r} means good, give --good {word!r}"


def _without_copies(name: str, parts: Sequence[TagColumn], notes: list[str]) -> list[TagColumn]:
    """The historian's copy of a result is stamped later than the sample, and would count as a second one."""
    reported = [part for part in parts if part.arrived is not None]
    if not reported:
        return list(parts)
    start, end = min(part.times.min() for part in reported), max(part.times.max() for part in reported)
    kept = []
    for part in parts:
        if part.arrived is None and len(part.times) and part.times.min() <= end and part.times.max() >= start:
            notes.append(f"Left out {name} in {part.where}, since {reported[0].where} gives it with result times.")
        else:
            kept.append(part)
    return kept


def _one_for_each_report(name: str, parts: list[TagColumn], rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """In order of time. Of several rows for one sample the last is kept, but a later result time is a correction."""
    times, values = rows["time"].to_numpy(), rows["value"].to_numpy()
    arrived = rows["reported"].fill_null(NO_TIME).to_numpy()
    if rows["reported"].count():
        arrived = fill_arrivals(name, parts[0].where, times, arrived, np.ones(len(times), bool), notes)
        rows = rows.with_columns(reported=arrived)
    # A row without an id is about the sample that has one at the same time.
    ids = rows.select(pl.col("sample_id").fill_null(pl.col("sample_id").max().over("time")).rank("dense").fill_null(0))
    samples = ids.to_series().to_numpy()
    order = np.lexsort((arrived, samples, times))
    same = (np.diff(times[order]) == 0) & (samples[order][1:] == samples[order][:-1])
    repeated = np.append(False, same & (np.diff(values[order]) == 0) & (np.diff(order) == 1))
    if rows["reported"].count() and repeated.mean() > 0.5:  # a result repeated row after row arrived once
        order, same = order[~repeated], same[~repeated[1:]]
    same &= np.diff(arrived[order]) == 0
    check_conflicts(name, parts, rows["part"].to_numpy(), order, same, times, values, notes)
    return rows.select(pl.all().gather(order[np.append(~same, True)]))
