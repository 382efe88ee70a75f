"""The numbers behind the report's charts, cut down to what a browser draws at once."""

import math
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.events import Issued, LabResult
from tagcast.report.content import SensorHistory
from tagcast.report.findings.verdict import baseline_errors, scored
from tagcast.report.trends.episodes import Episode
from tagcast.report.trends.thinning import Columns, mark_gaps, pin, rows_of, thin, uneven_step
from tagcast.streamer import schedule_for
from tagcast.times import NEVER

DRAWN = 2400  # points in a chart at one time
MAX_LABS = 20_000  # at the deepest zoom, however many trends share the report: two an hour for a year
MAX_EPISODES = 20_000  # that a trend can name; the longest are kept
_FINER = 6  # from one level of detail to the next
_KEPT_PER_STRETCH = 4  # rows: the first, last, lowest and highest
_ERROR_WINDOWS, _SHORTEST_WINDOW = 25, 20  # a record has this many windows of rolling error, of so many results or more

Packed = dict[str, tuple[str, float, str]]


def forecast_plots(sensor: SensorHistory, horizon: int, episodes: Sequence[Episode], budget: int) -> dict[str, Any]:
    """`budget` is about the number of points at the deepest zoom."""
    ticks = sensor.forecasts[horizon]
    trend = {name: ticks[name] for name in ("time", "value", "lower", "upper", "status")}
    labs = lab_columns(sensor.results, horizon)
    trend = _extended(_with_gaps(trend | {"time": ticks["time"] + horizon}, sensor), labs)
    levels = _levels(trend, labs, budget)
    return {
        "drawn": DRAWN,
        "thinned": len(levels[-1]["trend"]["time"]) < len(trend["time"]),
        "levels": _packed_levels(levels),
        "episodes": _episodes(episodes, horizon),
    } | _errors(sensor, horizon)


def advice_plot(sensor: SensorHistory, tag: str, episodes: Sequence[Episode], budget: int) -> dict[str, Any]:
    """The advised setpoint beside the actual one."""
    ticks = sensor.advice[tag]
    trend = {name: ticks[name] for name in ("time", "current", "status")} | {"value": ticks["advised"]}
    levels = _levels(_with_gaps(trend, sensor), lab_columns([], 0), budget)
    return {"drawn": DRAWN, "levels": _packed_levels(levels), "episodes": _episodes(episodes, 0)}


def target_line(sensor: SensorHistory) -> Packed | None:
    """The target of advice, at each time that it changed."""
    ticks = next(iter(sensor.advice.values()), None)
    if ticks is None or not len(ticks["time"]):
        return None
    changes = np.flatnonzero(np.append(True, np.diff(np.nan_to_num(ticks["target"])) != 0))
    rows = np.append(changes[_evenly(len(changes), DRAWN)], len(ticks["time"]) - 1)
    return _packed({"time": ticks["time"][rows], "value": ticks["target"][rows]})


def _with_gaps(trend: Columns, sensor: SensorHistory) -> Columns:
    if len(trend["time"]) < 2 or schedule_for(sensor.config).holds_forecast:
        return trend
    return mark_gaps(trend, sensor.config.every or uneven_step(trend["time"]))


def _extended(trend: Columns, labs: Columns) -> Columns:
    """Before the oldest tick that is still stored, the forecasts that the lab results keep."""
    older = rows_of(labs, (labs["time"] < trend["time"][:1].min(initial=-NEVER)) & np.isfinite(labs["forecast"]))
    older |= {"value": older["forecast"], "status": np.zeros_like(older["status"])}
    return {name: np.concatenate([older[name], column]) for name, column in trend.items()}


def lab_columns(results: Sequence[LabResult], horizon: int) -> Columns:
    """By sample time, each with what had been issued for it. Its status is 1 if it was set aside."""
    results = sorted(results, key=lambda each: each.sampled)
    issued = [each.issued.get(horizon, Issued()) for each in results]
    return {
        "time": np.array([each.sampled for each in results], np.int64),
        "value": np.array([each.value for each in results], float),
        "status": np.array([each.state != "learned" for each in results], np.int8),
        "forecast": np.array([each.value for each in issued], float),
        "lower": np.array([each.lower for each in issued], float),
        "upper": np.array([each.upper for each in issued], float),
    }


def _levels(trend: Columns, labs: Columns, budget: int) -> list[dict[str, Columns]]:
    """Coarsest first. Each has the forecast of every lab that it shows. The chart draws the finest that fits."""
    points = max(budget, DRAWN)
    labs = _thinned(labs, max(points, MAX_LABS))
    levels = []
    while True:
        trend = _thinned(pin(trend, labs["time"]), points)
        del trend["pinned"]
        levels.append({"trend": trend, "labs": labs})
        if max(min(points, len(trend["time"])), len(labs["time"])) <= DRAWN + 2 * _KEPT_PER_STRETCH:
            return levels[::-1]
        points = max(min(points, len(trend["time"])) // _FINER, DRAWN)
        # Those learned and those set aside are each thinned on their own.
        labs = labs if len(labs["time"]) <= points else _thinned(labs, points // 2)


def _thinned(columns: Columns, points: int) -> Columns:
    fits = len(columns["time"]) <= points
    return columns if fits else thin(columns, math.ceil(np.ptp(columns["time"]) / (points / _KEPT_PER_STRETCH)))


def _episodes(episodes: Sequence[Episode], horizon: int) -> dict[str, Any]:
    kept = sorted(episodes, key=lambda each: each.start - each.end)[:MAX_EPISODES]
    kept.sort(key=lambda each: each.start)
    words = {text: place for place, text in enumerate(dict.fromkeys(each.words for each in kept))}
    start, end = [each.start for each in kept], [each.end for each in kept]
    kinds = [words[each.words] for each in kept]
    return {"words": list(words), "kind": kinds, "start": start, "end": end, "ahead": horizon}


def _errors(sensor: SensorHistory, horizon: int) -> dict[str, Any]:
    labs = lab_columns(scored(sensor.results, horizon), horizon)
    time, lab, forecast = labs["time"], labs["value"], labs["forecast"]
    baseline = baseline_errors(sensor.results, horizon, sensor.earlier)
    miss, window = abs(lab - forecast), max(len(lab) // _ERROR_WINDOWS, _SHORTEST_WINDOW)
    inside = (labs["lower"] <= lab) & (lab <= labs["upper"])
    # An even share of the samples, and the worst misses whatever happens.
    shown = np.union1d(_evenly(len(lab), DRAWN), np.argsort(miss)[-DRAWN // 10 :])
    with np.errstate(invalid="ignore"):
        rolling = {
            "time": time[window - 1 :],
            "error": np.sqrt(_rolling(miss**2, window)),
            "labs_only_error": np.sqrt(_rolling(baseline**2, window)),
            "coverage": _rolling(inside, window) / _rolling(np.isfinite(labs["lower"]), window),
        }
    rows = _evenly(len(rolling["time"]), DRAWN // 4)
    return {
        "window": window,
        "pairs_shown": len(shown),
        "pairs": _packed({"time": time[shown], "lab": lab[shown], "forecast": forecast[shown]}),
        "rolling": _packed({name: column[rows] for name, column in rolling.items()}),
    }


def _evenly(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _rolling(values: NDArray[Any], window: int) -> NDArray[Any]:
    return np.convolve(values, np.full(window, 1 / window), "valid") if len(values) >= window else np.empty(0)


def _packed_levels(levels: Sequence[dict[str, Columns]]) -> list[dict[str, Packed]]:
    return [{name: _packed(columns) for name, columns in level.items()} for level in levels]


def _packed(columns: Columns) -> Packed:
    """Each column as the name of a JavaScript typed array, a number to add to its cells, and its bytes."""
    packed = {}
    for name, column in columns.items():
        if name == "time":
            array, middle, cells = "Float64", 0.0, column.astype("<f8")
        elif name == "status":
            array, middle, cells = "Uint8", 0.0, column.astype("u1")
        else:  # four bytes hold the small movements of a large value only once its level is taken off
            known = column[np.isfinite(column)]
            middle = float(np.median(known)) if len(known) else 0.0
            with np.errstate(over="ignore"):
                array, cells = "Float32", (column - middle).astype("<f4")
        packed[name] = (array, middle, b64encode(cells.tobytes()).decode())
    return packed
