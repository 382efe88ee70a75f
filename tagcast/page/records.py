"""Stored history for people: trends and CSV. A long period is read piece by piece, in a worker thread."""

import io
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Literal

import numpy as np
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool

from tagcast.adapters.store import StoreReader
from tagcast.adapters.store.reader import Table
from tagcast.config import SensorConfig
from tagcast.events import STATUSES
from tagcast.report.thinning import Columns, mark_gaps, plain, thin
from tagcast.times import MINUTE, SECOND, format_time

Export = Literal["forecasts", "advice", "results", "audit"]
STRETCHES = 500  # that a trend's period is cut into for thinning
_PIECE = 10_000  # ticks
_AUDIT = 50
_TIMES = ("time", "valid_until", "sampled", "arrived", "start", "end")
_CODES = {status: code for code, status in enumerate(STATUSES)}


class Records:
    """One sensor's. Periods include both ends."""

    def __init__(self, history: StoreReader, sensor: str, config: SensorConfig) -> None:
        self._history, self._sensor, self._config = history, sensor, config

    async def trend(self, horizon: int, start: int, end: int) -> dict[str, Any]:
        width = (end - start) / STRETCHES
        pieces = [piece async for piece in iterate_in_threadpool(self._thinned(horizon, start, end, width))]
        return await run_in_threadpool(self._trend, pieces, start, end, width)

    async def audit(self) -> list[dict[str, Any]]:
        """Newest first."""
        table = await run_in_threadpool(self._history.audit, self._sensor, _AUDIT)
        for name in table.keys() & _TIMES:
            table[name] = [None if time is None else format_time(time) for time in table[name]]
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)][::-1]

    def csv(self, what: Export, start: int, end: int) -> AsyncIterator[bytes]:
        return iterate_in_threadpool(self._csv(what, start, end))

    def _csv(self, what: Export, start: int, end: int) -> Iterator[bytes]:
        from tagcast.adapters.files import write_table  # polars would slow every start

        history, sensor = self._history, self._sensor
        reads: dict[Export, Callable[[str, int, int], Table]] = {
            "forecasts": history.forecasts,
            "advice": history.advice,
            "results": lambda sensor, start, end: history.results(sensor, self._config.lab, start, end),
            "audit": history.actions,
        }
        periods = self._periods(start, end) if what in ("forecasts", "advice") else [(start, end)]
        yield "\ufeff".encode()  # tells Excel that it is UTF-8
        for place, period in enumerate(periods):
            table, out = reads[what](sensor, *period), io.BytesIO()
            if "horizon" in table:
                table["horizon"] = [f"{horizon / SECOND:.13g}" for horizon in table["horizon"]]
            write_table(table, out, _TIMES, header=not place)
            yield out.getvalue()

    def _periods(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """At least one. Together they hold every tick from `start` to `end`."""
        length = _PIECE * (self._config.every or MINUTE)
        while (first := self._history.next_tick(self._sensor, start)) is not None and first + length <= end:
            yield start, first + length - 1
            start = first + length
        yield start, end

    def _thinned(self, horizon: int, start: int, end: int, width: float) -> Iterator[Columns]:
        last: Table = {}  # the row before this piece, for a gap between the two
        for period in self._periods(start, end):
            table = self._history.trend(self._sensor, horizon, *period)
            table = {name: last.get(name, []) + cells for name, cells in table.items()}
            columns: Columns = {name: np.array(table[name], float) for name in ("value", "lower", "upper")}
            columns["time"], columns["reason"] = np.array(table["time"], np.int64), np.array(table["reason"], object)
            columns["status"] = np.array([_CODES[status] for status in table["status"]], np.int8)
            if every := self._config.every:
                # What was stored may be from a config with slower ticks.
                steps = np.diff(columns["time"])
                columns = mark_gaps(columns, 3 * max(every, float(np.median(steps)) if len(steps) > 10 else 0))
            yield thin({name: column[len(last.get("time", ())) :] for name, column in columns.items()}, width)
            last = {name: cells[-1:] for name, cells in table.items()}

    def _trend(self, pieces: list[Columns], start: int, end: int, width: float) -> dict[str, Any]:
        trend = thin({name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}, width)
        table = self._history.results(self._sensor, self._config.lab, start, end)
        labs: Columns = {
            "time": np.array(table["sampled"], np.int64),
            "value": np.array(table["value"], float),
            "status": np.array([state != "learned" for state in table["state"]], np.int8),
            "state": np.array(table["state"], object),
        }
        labs = thin(labs, width)
        trend["status"] = np.array([*STATUSES, None], object)[trend["status"]]
        return {
            "start": start,
            "end": end,
            "forecasts": {name: plain(column) for name, column in trend.items()},
            "labs": {name: plain(labs[name]) for name in ("time", "value", "state")},
        }
