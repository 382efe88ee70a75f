"""Files to a record: which columns are labs, inputs and labels, and what the user is told of the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.lab_series import lab_series
from tagcast.adapters.files.layouts.columns import EMPTY, LATE, TagColumn
from tagcast.adapters.files.merge import merge
from tagcast.adapters.files.sources import ExportSource, read_sources
from tagcast.adapters.files.wanted import WantedNames, spellings
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.read_options import ReadOptions
from tagcast.times import format_time

_AS_FOUND = ReadOptions()
_OTHER_LAB = "lab results on other samples, and nothing says when they were known"
_ON_SAME_SAMPLES = 0.9  # of a column's values; a few samples lack the target


def read_record(
    paths: Sequence[Path | pl.DataFrame],
    labs: Sequence[str],
    *,
    inputs: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    labels: Sequence[str] = (),
    by_heat: bool = False,
    partial: bool = False,
    reading: ReadOptions = _AS_FOUND,
) -> Record:
    """Read historian and LIMS exports as one record. Its series are the inputs, then the labs, then the labels.

    Without `inputs`, every other numeric column is one, less row counters, ids and other lab results.
    With `by_heat`, a table that has one of the labels and no times is taken in the order of its rows.
    With `partial`, names that no file has are left out, unless that is all of them.
    """
    asked = WantedNames(labs, inputs, exclude, labels, by_heat)
    sources = read_sources(paths, asked, reading)
    present = [name for name in asked.names if any(each.holds([name]) for each in sources)] if partial else []
    if present:
        labs, labels = ([name for name in names if name in present] for names in (labs, labels))
        asked = replace(asked, labs=labs, inputs=inputs and [name for name in inputs if name in present], labels=labels)
    notes = _source_notes(sources)
    _mark_other_labs(sources, asked)
    found = _by_name(sources, asked, notes)
    chosen = _inputs(found, asked, notes)
    series = {name: merge(name, parts, notes, label=name in labels) for name, parts in chosen.items()}
    rows = _distinct(
        times
        for name, parts in chosen.items()
        for times in ([series[name].times] if parts[0].arrived is not None else [part.rows for part in parts])
    )
    typical = sorted((each.times for each in series.values()), key=len)[len(series) // 2] if series else None
    for name in labs:
        series[name] = lab_series(name, found[name], typical, notes)
    for name in labels:
        if name not in series:
            series[name] = merge(name, _on_time(found[name]), notes, label=True)
    if not chosen:
        rows = _distinct(each.times for each in series.values())
    if not len(rows):
        raise UserError(f"{_files(sources)}: found no column of numbers. {' '.join(notes)}".strip())
    notes += _cell_notes(
        {name: chosen.get(name) or found[name] for name in series if name in labs or name not in labels}
    )
    notes += _overlap_notes(series, labs, rows)
    shared = {
        name: replace(each, times=rows) if np.array_equal(each.times, rows) else each for name, each in series.items()
    }
    record = Record(shared, rows, list(dict.fromkeys(notes)))
    if sources[0].in_row_order:
        record.notes.append("There is no time column, so the heats were taken in row order, an hour apart.")
        return replace(record, time_source="row-order")
    return replace(record, time_source="zone-assumed") if any(each.zone_assumed for each in sources) else record


def require_true_times(record: Record) -> None:
    """For a record that is to join a live run, whose times are true ones."""
    if record.time_source == "row-order":
        raise UserError("the file has no time column, and a live sensor's history needs times; export it with them")
    if record.time_source == "zone-assumed":
        raise UserError(
            "the files have times that name no zone, and would lie hours off the live values if they are local; "
            "name the zone, as in --timezone Europe/Berlin, or give --timezone UTC"
        )


def _mark_other_labs(sources: Sequence[ExportSource], asked: WantedNames) -> None:
    """The rest of a lab report is lab results too. Those on the target's samples can be delayed as it is."""
    for source in sources:
        if source.is_lab_report(sources, asked) and source.holds(asked.labs):
            samples = np.concatenate([c.times for c in source.columns if asked.is_lab(c.heading.name)])
            source.columns = [
                c if c.unfit or np.isin(c.times, samples).mean() > _ON_SAME_SAMPLES else replace(c, unfit=_OTHER_LAB)
                for c in source.columns
            ]


def _files(sources: Sequence[ExportSource]) -> str:
    return ", ".join(source.where for source in sources)


def _source_notes(sources: Sequence[ExportSource]) -> list[str]:
    """A note names its file only where it does not hold for all."""
    said: dict[str, dict[str, None]] = {}
    for source in sources:
        for note in source.notes:
            said.setdefault(note, {})[source.where] = None
    return [note if len(where) == len(sources) else f"{', '.join(where)}: {note}" for note, where in said.items()]


def _by_name(sources: Sequence[ExportSource], asked: WantedNames, notes: list[str]) -> dict[str, list[TagColumn]]:
    """Each name's columns, under the name that the caller used for it."""
    found: dict[str, list[TagColumn]] = {}
    for source in sources:
        for column in source.columns:
            found.setdefault(column.heading.name, []).append(column)
    headings = [heading for source in sources for heading in source.headings]
    given = [*asked.names, *asked.exclude]
    renamed: dict[str, str] = {}
    for name in given:
        if name in found or (name in headings and name not in asked.names):
            continue
        free = [other for other in found if other not in given and renamed.get(other, name) == name]
        alike = [other for other in free if words.folded(name) in spellings(other)]
        if len(alike) != 1:
            usable = [other for other in free if any(np.isfinite(part.values).any() for part in found[other])]
            near = words.nearest(name, free if name in asked.labels else usable)
            listed = near if name in (*asked.labs, *asked.labels) else map(words.as_listed, near)
            raise UserError(
                f"{_files(sources)}: there is no column or tag {name!r}; the nearest are "
                f"{', '.join(map(repr, listed)) or 'none'}. If those look garbled, give --encoding. If the layout was "
                "mistaken, state it with --header-row, --time-column, --tag-column or --value-column."
            )
        renamed[alike[0]] = name
        notes.append(f"Took {name} to mean {alike[0]}.")
    for name in asked.labs:
        if name in asked.exclude or (name in (asked.inputs or ()) and len(asked.labs) == 1):
            raise UserError(f"{name} is the target, so it cannot be in --inputs or --exclude")
    return {renamed.get(name, name): parts for name, parts in found.items()}


def _on_time(parts: list[TagColumn]) -> list[TagColumn]:
    """Where both the process data and the lab's file have a name, an input means the process data."""
    filled = [part for part in parts if len(part.times)]
    return (
        [part for part in parts if part.arrived is None]
        if any(part.arrived is None for part in filled)
        else filled or parts
    )


def _inputs(found: dict[str, list[TagColumn]], asked: WantedNames, notes: list[str]) -> dict[str, list[TagColumn]]:
    if asked.inputs is not None:
        chosen = {name: _on_time(found[name]) for name in asked.inputs if name not in (*asked.exclude, *asked.labs)}
        for name, parts in chosen.items():
            if name not in asked.labels and not any(np.isfinite(part.values).any() for part in parts):
                raise UserError(f"{parts[0].where}: the input {name} holds no numbers; leave it out of the inputs")
        return chosen
    chosen = {}
    left: dict[str, list[str]] = {}
    taken = {*asked.labs, *asked.labels}
    for name, parts in found.items():
        if name in taken:
            continue
        reasons = [part.unfit for part in _on_time(parts)]
        if name in asked.exclude:
            left.setdefault("excluded", []).append(name)
        elif all(reasons):
            left.setdefault(next((reason for reason in reasons if reason != EMPTY), EMPTY), []).append(name)
        else:
            chosen[name] = _on_time(parts)
    for reason, names in left.items():
        hint = " Name one in --inputs to use it from its result time." if reason == LATE else ""
        notes.append(f"Left out {', '.join(names)}: {reason}.{hint}")
    return chosen


def _distinct(arrays: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    different: list[NDArray[np.int64]] = []
    for times in arrays:
        if not (different and np.array_equal(times, different[-1])):
            different.append(times)
    times = np.sort(np.concatenate([np.empty(0, np.int64), *different]), kind="stable")
    return np.delete(times, np.flatnonzero(times[1:] == times[:-1]))


def _cell_notes(used: dict[str, list[TagColumn]]) -> list[str]:
    bad = {name: sum(int(np.isnan(part.values).sum()) for part in parts) for name, parts in used.items()}
    limits = {name: sum(part.limits for part in parts) for name, parts in used.items()}
    return [
        f"{what}: {', '.join(f'{count:,} in {name}' for name, count in counts.items() if count)}."
        for what, counts in (
            ("Cells with status text or bad quality, not used", bad),
            ("Values beyond a limit, such as <0.05, taken as the limit itself", limits),
        )
        if any(counts.values())
    ]


def _overlap_notes(series: dict[str, Series], labs: Sequence[str], rows: NDArray[np.int64]) -> list[str]:
    notes = []
    for name in labs:
        first, last = series[name].times[[0, -1]]
        if first > rows[-1] or last < rows[0]:
            notes.append(
                f"No sample of {name} ({format_time(first)} to {format_time(last)}) falls within the process data "
                f"({format_time(rows[0])} to {format_time(rows[-1])}); check --date-order and --timezone."
            )
    return notes
