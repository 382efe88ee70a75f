"""One dropped export's columns. Unlike a replay's files, it may hold any few of the tags, or none."""

import math

import numpy as np

from tagcast.adapters.files.cells.instants import misfit_order
from tagcast.adapters.files.cells.words import folded
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.adapters.files.merge import merge
from tagcast.adapters.files.sources import name_after_file, read_sources
from tagcast.adapters.files.tables.grids import ExportFile
from tagcast.adapters.files.wanted import WantedNames, spellings
from tagcast.adapters.polling import Row
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions


def read_export(
    file: ExportFile, wanted: WantedNames, reading: ReadOptions, revised: int
) -> tuple[list[Row], dict[str, list[TagColumn]]]:
    """The rows of the inputs and labels, and the columns of the labs, which only the whole folder can explain.

    Each tag that is not wanted gives its newest row, so that it can be listed or suggested.
    """
    sources = read_sources([file], wanted, reading)
    if any(source.zone_assumed for source in sources):
        raise UserError(f"{file.path}: its times name no zone; name it, as in --timezone Europe/Berlin")
    found: dict[str, list[TagColumn]] = {}
    for source in sources:
        other = misfit_order(source.days, reading.date_order or "", revised)
        if other:
            raise UserError(
                f"{file.path}: dates such as {source.days[-1].text!r} fit the day on which it was saved only with "
                f"--date-order {other}; set that, or take the file out if the exports' format has changed since"
            )
        name_after_file(source, wanted)
        for column in source.columns:
            found.setdefault(column.heading.name, []).append(column)
    rows, labs = [], {}
    for name in wanted.names:
        alike = [name] if name in found else [other for other in found if folded(name) in spellings(other)]
        if len(alike) == 1 and name in wanted.labs:
            labs[name] = found[alike[0]]
        elif len(alike) == 1:
            rows += _rows(name, found[alike[0]], name in wanted.labels, revised)
    for name, (column, *_) in found.items():
        good = np.flatnonzero(np.isfinite(column.values))
        if len(good) and not wanted.wants(name):
            rows.append(Row(name, int(column.times[good[-1]]), float(column.values[good[-1]]), revised=revised))
    return rows, labs


def _rows(name: str, columns: list[TagColumn], is_label: bool, revised: int) -> list[Row]:
    series = merge(name, columns, [], label=is_label)
    values = series.values.tolist() if series.labels is None else [label or math.nan for label in series.labels]
    rows = [Row(name, time, value, None, revised) for time, value in zip(series.times.tolist(), values, strict=True)]
    return [row if row.has_value else row._replace(flaw=columns[-1].unknown_quality) for row in rows]
