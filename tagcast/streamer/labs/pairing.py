"""Finds, for a lab result, the inputs of its sample time and what had been forecast for it."""

import math
from collections.abc import Mapping

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.config import SensorConfig
from tagcast.events import COURSE_EDGES, Issued, LabResult, Pairing
from tagcast.snapshot import IssuedRows, by_name
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.table import RollingTable
from tagcast.times import NEVER

_NUMBERS = Issued._fields

Members = dict[str, float]  # each member's own forecast


class IssuedForecasts:
    """The recent forecasts of each horizon, kept for the results that are still to come."""

    def __init__(self, config: SensorConfig, members: tuple[str, ...]) -> None:
        self._config, self._members = config, members
        self._names = (*_NUMBERS, *(f"member {name}" for name in members))
        self._tables = {horizon: RollingTable() for horizon in config.all_horizons}
        self.saved_until = NEVER

    def add(self, block: ForecastBlock) -> None:
        numbers = np.empty((len(block.times), len(self._names)))
        for column, name in enumerate(_NUMBERS):
            numbers[:, column] = getattr(block, name)
        numbers[:, len(_NUMBERS) :] = block.members
        if np.count_nonzero(block.status):
            numbers[np.isnan(block.value)] = np.nan
        self._tables[block.horizon].append({"time": block.times, "numbers": numbers})

    def for_sample(self, sampled: int) -> dict[int, tuple[Issued, Members]]:
        """By horizon. One that had no tick for the sample is absent."""
        found = {}
        for horizon, table in self._tables.items():
            rows = _rows_of_sample(table, sampled - horizon, self._config.sample_window)
            if rows and sampled - horizon - table["time"].item(rows[-1]) <= (self._config.every or math.inf):
                numbers = _mean(table["numbers"][rows.start : rows.stop]).tolist()
                by_member = zip(self._members, numbers[len(_NUMBERS) :], strict=True)
                members = {name: number for name, number in by_member if not math.isnan(number)}
                found[horizon] = Issued(*numbers[: len(_NUMBERS)]), members
        return found

    def last_tick(self, start: int, until: int) -> int | None:
        """The time of the last forecast in that period, if there is one."""
        times, count = self._tables[0]["time"], self._tables[0].upto(until)
        return int(times[count - 1]) if count and times[count - 1] >= start else None

    def values(self, horizon: int) -> tuple[Times, Floats]:
        """The times of the recent forecasts, and their values."""
        table = self._tables[horizon]
        return table["time"], table["numbers"][:, _NUMBERS.index("value")] if len(table) else np.empty(0)

    def forget_before(self, time: int) -> None:
        for table in self._tables.values():
            table.forget_before(time)

    def snapshot(self) -> dict[int, IssuedRows]:
        """The rows that are new since the last call."""
        new = {horizon: table.since(self.saved_until + 1) for horizon, table in self._tables.items() if len(table)}
        self.saved_until = max((int(self._tables[horizon]["time"][-1]) for horizon in new), default=self.saved_until)
        return {horizon: IssuedRows(self._names, rows["time"], rows["numbers"]) for horizon, rows in new.items()}

    def prepend(self, issued: Mapping[int, IssuedRows], since: int, until: int) -> None:
        """Takes the stored rows of that period."""
        for horizon in issued.keys() & self._tables.keys():
            rows = issued[horizon]
            wanted = rows.time >= since
            numbers = by_name(rows.numbers[wanted], rows.names, self._names, np.nan)
            self._tables[horizon].prepend_rows({"time": rows.time[wanted], "numbers": numbers}, until)


def pair(
    result: LabResult, time: int, window: InputWindow, lags: Times, issued: IssuedForecasts, config: SensorConfig
) -> None:
    """Gives a result each horizon's forecast for its sample, and the profile that this was made from."""
    profiles = {}
    for horizon in config.all_horizons:
        rows = _rows_of_sample(window, time - horizon, config.sample_window)
        if rows:
            profiles[horizon] = _mean(window.profiles(np.arange(rows.start, rows.stop), lags))
    forecasts = issued.for_sample(time)
    result.issued = {horizon: forecast for horizon, (forecast, _) in forecasts.items()}
    members = {horizon: members for horizon, (_, members) in forecasts.items()}
    result.pair(Pairing(window.names, tuple(lags.tolist()), profiles, members))


def pair_by_stage(result: LabResult, rows: Times, window: InputWindow, issued: IssuedForecasts) -> None:
    """Gives a batch's result the course so far, and the forecast, at each of these rows. The last is its sample's."""
    times = window["time"][rows].tolist()
    keys = [*(time - result.sampled + 1 for time in times[:-1]), 0]  # see LabResult.ages
    forecasts = [issued.for_sample(time).get(0, (Issued(), {})) for time in times]
    result.issued = {key: forecast for key, (forecast, _) in zip(keys, forecasts, strict=True)}
    members = {key: members for key, (_, members) in zip(keys, forecasts, strict=True)}
    courses = window.courses(rows, np.full(len(rows), result.sampled))
    result.pair(Pairing(window.names, COURSE_EDGES, dict(zip(keys, courses, strict=True)), members))


def _rows_of_sample(table: RollingTable, end: int, length: int) -> range:
    """The row in force at `end`, or for a composite sample all those within its `length`."""
    last = table.upto(end)
    first = table.upto(end - length) if length else last
    return range(max(min(first, last - 1), 0), last)


def _mean(rows: Floats) -> Floats:
    """Over the rows that have a number."""
    if len(rows) == 1:
        return rows[0].copy()  # type: ignore[no-any-return]
    known = np.isfinite(rows)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, rows, 0).sum(axis=0) / known.sum(axis=0))
