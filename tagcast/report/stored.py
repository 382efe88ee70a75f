"""Fills a report from the store of a live run, which it only reads."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from tagcast.config import Plant, SensorConfig
from tagcast.control import MoveFinding
from tagcast.errors import UserError
from tagcast.events import STATUSES
from tagcast.reasons import Reason, Reasons
from tagcast.report.content import Report, SensorHistory, TagLabel
from tagcast.report.trends.episodes import Uncoded, find_outages
from tagcast.report.trends.plant_time import PlantTime
from tagcast.report.trends.thinning import Columns, rows_of
from tagcast.store import StoreReader, Table
from tagcast.streamer import GradeGains, Sensor, schedule_for
from tagcast.times import MINUTE, NEVER, format_duration
from tagcast.wording import reason_from

PIECE = 10_000  # ticks that are read at a time, so that a long period neither fills the memory nor holds up a tick
STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}


class Learned(NamedTuple):
    """What a sensor has learned by now. It shares nothing with the sensor, so it may go to another thread."""

    gains: Sequence[GradeGains] = ()
    moves: Sequence[MoveFinding] = ()

    @classmethod
    def of(cls, sensor: Sensor) -> Self:
        return cls(sensor.gains(curves=True), sensor.view(0).moves)


def stored_report(
    store: StoreReader,
    plant: Plant,
    period: tuple[int | None, int | None],
    zone: str | None,
    learned: Callable[[str], Learned],
) -> Report:
    """An open end reaches as far as the store does. `learned` is given a sensor's name.

    Raises `UserError` if the period holds nothing.
    """
    start, end = period
    if not store.exists():
        raise UserError(f"there is no store in {plant.store_location} yet; `tagcast replay --report` reports on files")
    if start is not None and end is not None and start > end:
        raise UserError("the period ends before it starts")
    clock, ends = PlantTime(zone), (NEVER if start is None else start, -NEVER if end is None else end)
    sensors = [_history(store, plant, name, *ends) for name in plant.sensors]
    times = [result.sampled for each in sensors for result in each.results]
    times += [int(time) for each in sensors for time in _ends(each.forecasts[0])]
    if not times:
        raise UserError("the store holds no lab result and no forecast for that period")
    sensors = [replace(each, **learned(each.name)._asdict()) for each in sensors]
    notes = [note for each in sensors if (note := _retention_note(each, plant.retention, clock))]
    start, end = min(times) if start is None else start, max(times) if end is None else end
    return Report("store", start, end, sensors, zone, notes=notes)


def pieces(store: StoreReader, sensor: str, config: SensorConfig, start: int, end: int) -> Iterator[tuple[int, int]]:
    """At least one period. Together they hold every tick from `start` to `end`."""
    length = PIECE * (config.every or MINUTE)
    while (first := store.next_tick(sensor, start)) is not None and first + length <= end:
        yield start, first + length - 1
        start = first + length
    yield start, end


def _history(store: StoreReader, plant: Plant, name: str, start: int, end: int) -> SensorHistory:
    config = plant.sensors[name]
    periods = list(pieces(store, name, config, start, end))
    numbers = ("horizon", "value", "lower", "upper", "off_spec")
    issued = _columns((store.forecasts(name, *period) for period in periods), numbers)
    forecasts = {horizon: rows_of(issued, issued["horizon"] == horizon) for horizon in config.all_horizons}
    results = store.lab_results(name, config.lab, NEVER, end)
    return SensorHistory(
        name,
        config,
        labels={name: TagLabel(tag.unit, tag.description) for name, tag in plant.tags.items()},
        results=[each for each in results if each.sampled >= start],
        earlier=[each for each in results if each.sampled < start],
        forecasts=forecasts,
        advice={
            move.tag: _columns(
                (_of_tag(store.advice(name, *period), move.tag) for period in periods),
                ("current", "advised", "target", "saving"),
            )
            for move in config.moves
        },
        prices={name: tag.price for name, tag in plant.tags.items() if tag.price},
        faults=[],  # the store keeps those that lowered the status, among the reasons
        outages=[] if schedule_for(config).holds_forecast else find_outages(forecasts[0]["time"]),
    )


def _of_tag(table: Table, tag: str) -> Table:
    rows = [row for row, name in enumerate(table["tag"]) if name == tag]
    return {name: [cells[row] for row in rows] for name, cells in table.items()}


def _columns(tables: Iterable[Table], numbers: Iterable[str]) -> Columns:
    parts = [
        {
            "time": np.array(table["time"], np.int64),
            "status": np.array([STATUS_CODES[status] for status in table["status"]], np.int8),
            "reasons": np.fromiter(map(_reasons, table["codes"], table["reason"]), object, len(table["codes"])),
            "heat": np.array(table.get("heat", [None] * len(table["time"])), object),
            **{name: np.array(table.get(name, [None] * len(table["time"])), float) for name in numbers},
        }
        for table in tables
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=1024)
def _reasons(codes: str, sentence: str) -> Reasons:
    reasons = tuple(map(reason_from, json.loads(codes)))
    return (Reason(Uncoded.SENTENCE, detail=sentence),) if sentence and not reasons else reasons


def _ends(ticks: Columns) -> list[int]:
    return [*ticks["time"][:1], *ticks["time"][-1:]]


def _retention_note(sensor: SensorHistory, retention: int, clock: PlantTime) -> str | None:
    first = min(_ends(sensor.forecasts[0]), default=-NEVER)
    if sum(each.sampled < first for each in sensor.results) < 2:
        return None
    until = f" before {clock.text(first)}" if first < -NEVER else ""
    return (
        f"{sensor.name}: forecasts and advice are kept for {format_duration(retention)}, so{until} the trend shows "
        "only the forecast for each lab sample. The scores cover the whole period."
    )
