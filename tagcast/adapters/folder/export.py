"""One dropped export as rows. Unlike a replay's files, it may hold any few of the tags, or none."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tagcast.adapters.files.cells.words import folded
from tagcast.adapters.files.labs import fresh_results
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.adapters.files.merge import merge
from tagcast.adapters.files.sources import name_after_file, read_sources
from tagcast.adapters.files.wanted import WantedNames, spellings
from tagcast.adapters.polling import Row
from tagcast.errors import UserError
from tagcast.events import Series
from tagcast.read_options import ReadOptions


def read_export(path: Path, wanted: WantedNames, reading: ReadOptions, written: int) -> list[Row]:
    """The rows of the wanted names. Each other tag gives its newest row, so that it can be listed or suggested."""
    sources = read_sources([path], wanted, reading)
    if any(source.zone_assumed for source in sources):
        raise UserError(f"{path}: its times name no zone; name it, as in --timezone Europe/Berlin")
    found: dict[str, list[TagColumn]] = {}
    for source in sources:
        name_after_file(source, wanted)
        for column in source.columns:
            found.setdefault(column.heading.name, []).append(column)
    series = {}
    for name in wanted.names:
        alike = [name] if name in found else [other for other in found if folded(name) in spellings(other)]
        if len(alike) == 1:
            series[name] = merge(name, found[alike[0]], [], lab=name in wanted.labs, label=name in wanted.labels)
    process = max((each.times for name, each in series.items() if name in (wanted.inputs or ())), key=len, default=None)
    rows = []
    for name, each in series.items():
        keep = np.ones(len(each.times), bool)
        if name in wanted.labs and each.arrived is None:
            keep, _ = fresh_results(each.times, each.values, process)
        rows += [row for row, kept in zip(_rows(name, each, written), keep, strict=True) if kept]
    for name, (column, *_) in found.items():
        if not wanted.wants(name) and (good := np.flatnonzero(np.isfinite(column.values))).size:
            rows.append(Row(name, int(column.times[good[-1]]), float(column.values[good[-1]]), written=written))
    return rows


def _rows(name: str, series: Series, written: int) -> Iterator[Row]:
    values = series.values.tolist() if series.labels is None else [label or math.nan for label in series.labels]
    arrivals = [None] * len(values) if series.arrived is None else series.arrived.tolist()
    for time, value, reported in zip(series.times.tolist(), values, arrivals, strict=True):
        yield Row(name, time, value, None, reported, written)
