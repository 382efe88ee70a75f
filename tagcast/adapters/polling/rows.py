"""The rows that a polled source gives, and the same rows as a listing or as history."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tagcast.adapters.base import Wiring
from tagcast.adapters.offers import Listing, Offer, Search, shown
from tagcast.events import Series
from tagcast.times import format_time


class Row(NamedTuple):
    """One value, under the source's name for its tag."""

    name: str
    time: int  # of a lab result, its sample time
    value: float | str  # NaN where it is missing or of bad quality
    heat: str | None = None
    reported: int | None = None
    written: int = 0  # when its file was saved
    refused: float | str | None = None  # what it holds, where that is of bad quality

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, float) and not math.isnan(self.value)

    @property
    def version(self) -> tuple[int, int]:
        """Of several rows for one sample, the one with the highest is used."""
        return self.written, self.reported or 0


class RowSource(Protocol):
    """A database or a folder."""

    faults: dict[str, str]  # what could not be read, by file or by the source's name for a tag
    give_up_after: float  # seconds after which a `fetch` counts as hung, and another may be started beside it

    def fetch(self, since: int) -> list[Row]:
        """Blocks. May leave out rows that it has given before. Raises UserError when the source cannot be read."""


def name_in_source(wiring: Wiring, tag: str) -> str:
    return wiring.tags[tag].name or tag


def as_listing(rows: Sequence[Row], search: Search) -> Listing:
    newest = {row.name: row for row in sorted(rows, key=lambda row: (row.is_number, row.time))}
    offers = [
        Offer(
            {"from": search.name, "name": name},
            (name,),
            f"{shown(newest[name].value)} at {format_time(newest[name].time)}",
        )
        for name in sorted(newest)[: search.limit]
    ]
    return Listing(offers)


def as_series(rows: Iterable[Row], wiring: Wiring, start: int, end: int) -> dict[str, Series]:
    """Each wired tag's values in a period. A corrected result counts from the correction on."""
    latest: dict[str, dict[int, Row]] = {}
    for row in sorted(rows, key=lambda row: row.version):
        if start <= row.time <= end:
            latest.setdefault(row.name, {})[row.time] = row
    history = {}
    for tag in wiring.tags:
        found = [row for _, row in sorted(latest.get(name_in_source(wiring, tag), {}).items())]
        is_lab = tag in wiring.stamped and tag not in wiring.labels
        found = [row for row in found if row.is_number or not is_lab]
        values = np.array([row.value if row.is_number else np.nan for row in found], float)
        labels = [as_label(row.value) for row in found] if tag in wiring.labels else None
        arrived = None
        if is_lab and any(row.reported for row in found):
            arrived = np.array([row.reported or row.time + wiring.lateness.get(tag, 0) for row in found], np.int64)
        history[tag] = Series(np.array([row.time for row in found], np.int64), values, labels, arrived)
    return history


def as_label(value: float | str) -> str:
    """A heat id or a grade as text; empty where there is none."""
    return value if isinstance(value, str) else "" if math.isnan(value) else f"{value:.15g}"
