"""Stored history for people: trends, CSV and the report. A long period is read piece by piece, in a worker thread."""

import io
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool

from tagcast.config import SensorConfig
from tagcast.events import STATUSES
from tagcast.report.document.plots import lab_columns
from tagcast.report.stored import STATUS_CODES, pieces
from tagcast.report.trends.plant_time import PlantTime
from tagcast.report.trends.thinning import NEIGHBOURS, Columns, Times, mark_gaps, pin, plain, rows_of, thin
from tagcast.store import StoreReader, Table
from tagcast.streamer import Heat
from tagcast.times import NEVER, SECOND, format_time, parse_time

Export = Literal["forecasts", "advice", "results", "audit"]
STRETCHES = 500  # that a trend's period is cut into for thinning: about one for two pixels
_AUDIT = 50  # entries on the page
_OF_A_HEAT = ("value", "lower", "upper", "off_spec", "status", "reason")
_TIMES = ("time", "valid_until", "due", "sampled", "arrived", "start", "end")
_UTC_STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


class StoredHistory:
    """Reads one sensor's past for the page. Periods include both ends."""

    def __init__(self, store: StoreReader, sensor: str, config: SensorConfig) -> None:
        self._store, self._sensor, self._config = store, sensor, config

    async def trend(self, horizon: int, start: int, end: int) -> dict[str, Any]:
        width = (end - start) / STRETCHES
        labs = await run_in_threadpool(self._labs, horizon, start, end, width)
        thinned = self._thinned(horizon, start, end, width, labs["time"] - horizon)
        parts = [part async for part in iterate_in_threadpool(thinned)]
        trend = thin({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, width)
        trend["status"] = np.array([*STATUSES, None], object)[trend["status"]]
        return {
            "start": start,
            "end": end,
            "forecasts": {name: plain(column) for name, column in trend.items() if name != "pinned"},
            "labs": {name: plain(column) for name, column in labs.items() if name != "status"},
        }

    async def audit(self) -> list[dict[str, Any]]:
        """Newest first."""
        table = await run_in_threadpool(self._store.audit, self._sensor, _AUDIT)
        for name in table.keys() & _TIMES:
            table[name] = [None if time is None else format_time(time) for time in table[name]]
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)][::-1]

    async def with_forecasts(self, heats: Sequence[Heat]) -> list[dict[str, Any]]:
        """Each heat, newest first, with the last forecast that was issued for it."""
        table = await run_in_threadpool(self._store.forecasts, self._sensor, heats[-1].start, -NEVER)
        rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        listed, end = [], -NEVER
        for heat in heats:
            own = [row for row in rows if row["heat"] == heat.id and heat.start <= row["time"] < end]
            forecast = {name: own[-1][name] for name in _OF_A_HEAT} if own else None
            listed.append({"heat": heat.id, "started": format_time(heat.start), "forecast": forecast})
            end = heat.start
        return listed

    def csv(self, what: Export, start: int, end: int, clock: PlantTime | None) -> AsyncIterator[bytes]:
        """With a `clock`, times are its own, each with its offset from UTC."""
        return iterate_in_threadpool(self._csv(what, start, end, clock))

    def _csv(self, what: Export, start: int, end: int, clock: PlantTime | None) -> Iterator[bytes]:
        from tagcast.adapters.files import write_table  # polars would slow every start

        store, sensor = self._store, self._sensor
        reads: dict[Export, Callable[[str, int, int], Table]] = {
            "forecasts": store.forecasts,
            "advice": store.advice,
            "results": lambda sensor, start, end: store.results(sensor, self._config.lab, start, end),
            "audit": store.actions,
        }
        by_tick = what in ("forecasts", "advice")
        yield "\ufeff".encode()  # tells Excel that it is UTF-8
        for place, period in enumerate(pieces(store, sensor, self._config, start, end) if by_tick else [(start, end)]):
            table, out = reads[what](sensor, *period), io.BytesIO()
            if "horizon" in table:
                table["horizon"] = [f"{horizon / SECOND:.13g}" for horizon in table["horizon"]]
            if clock:
                for name in table.keys() & _TIMES:
                    table[name] = [None if time is None else clock.iso(time) for time in table[name]]
                for name in table.keys() & {"key", "note"}:
                    table[name] = [_with_local_times(text, clock) for text in table[name]]
            write_table(table, out, () if clock else _TIMES, header=not place)
            yield out.getvalue()

    def _labs(self, horizon: int, start: int, end: int, width: float) -> Columns:
        results = self._store.lab_results(self._sensor, self._config.lab, start, end)
        return thin(lab_columns(results, horizon) | {"state": np.array([r.state for r in results], object)}, width)

    def _thinned(self, horizon: int, start: int, end: int, width: float, pins: Times) -> Iterator[Columns]:
        earlier: Table = {}  # the last rows before this piece, for a gap or a lab between the two
        for period in pieces(self._store, self._sensor, self._config, start, end):
            table = self._store.trend(self._sensor, horizon, *period)
            table = {name: earlier.get(name, []) + cells for name, cells in table.items()}
            columns: Columns = {name: np.array(table[name], float) for name in ("value", "lower", "upper")}
            columns["time"], columns["reason"] = np.array(table["time"], np.int64), np.array(table["reason"], object)
            columns["status"] = np.array([STATUS_CODES[status] for status in table["status"]], np.int8)
            columns = pin(mark_gaps(columns, self._config.every) if self._config.every else columns, pins)
            yield thin(rows_of(columns, columns["time"] > max(earlier.get("time", ()), default=NEVER)), width)
            earlier = {name: cells[-NEIGHBOURS - 1 :] for name, cells in table.items()}


def _with_local_times(text: str | None, clock: PlantTime) -> str | None:
    """A result's key may be its sample time, and its note may name another.

    >>> _with_local_times("it was corrected to 2024-03-11T06:00:00Z", PlantTime("Asia/Shanghai"))
    'it was corrected to 2024-03-11T14:00:00+08:00'
    """

    def local(stamp: re.Match[str]) -> str:
        try:
            return clock.iso(parse_time(stamp[0]))
        except ValueError:  # a heat's id that only looks like a time
            return stamp[0]

    return text and _UTC_STAMP.sub(local, text)
