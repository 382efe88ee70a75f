"""A polled source's rows as the history of its tags."""

import logging
from collections.abc import Sequence

import numpy as np

from tagcast.adapters.base import Wiring
from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.polling.rows import Row, name_in_source
from tagcast.events import Series

log = logging.getLogger("tagcast")


def as_series(rows: Sequence[Row], wiring: Wiring, start: int, end: int) -> dict[str, Series]:
    """Each wired tag's values in a period. A corrected result counts from the correction on."""
    by_name: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: (row.revised or 0, row.reported or 0)):
        if start <= row.time <= end:
            by_name.setdefault(row.name, []).append(row)
    history = {}
    for tag in wiring.tags:
        own = by_name.get(name_in_source(wiring, tag), [])
        unknown = [row.flaw for row in own if row.flaw]
        if unknown:
            said = "%s: left out %d rows whose quality, such as %r, is not listed under `good` in the connection"
            log.warning(said, tag, len(unknown), unknown[0])
        is_lab = tag in wiring.stamped and tag not in wiring.labels
        history[tag] = _results(tag, own, wiring.lateness.get(tag, 0)) if is_lab else _values(own, tag in wiring.labels)
    return history


def _values(rows: list[Row], is_label: bool) -> Series:
    latest = sorted({row.time: row.good_value for row in rows}.items())
    times = np.array([time for time, _ in latest], np.int64)
    if is_label:
        return Series(times, np.full(len(times), np.nan), [text if isinstance(text, str) else "" for _, text in latest])
    return Series(times, np.array([value for _, value in latest], float))


def _results(tag: str, rows: list[Row], lateness: int) -> Series:
    latest = sorted({row.sample_id or (row.heat, row.time): row for row in rows}.values(), key=lambda row: row.time)
    good = [row for row in latest if row.has_value and row.flaw is None]
    arrived = np.array([row.reported or row.time + lateness for row in good], np.int64)
    stamps = [row.stamp for row in good]
    held = any(row.held for row in good)
    return Series(
        np.array([row.time for row in good], np.int64),
        np.array([row.value for row in good], float),
        arrived=arrived if any(row.reported for row in good) else None,
        sample_ids=[row.sample_id or "" for row in good],
        heats=[row.heat or "" for row in good],
        stamps=None if None in stamps else np.array(stamps, np.int64),
        held=held,
        is_table=not held,
        cancelled=tuple(row.as_statement(tag) for row in latest if row.flaw == BAD),
    )
