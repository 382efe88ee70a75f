"""The numbers behind the report's charts, cut down to what a browser draws at once."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.events import LabResult
from tagcast.replay import Backtest
from tagcast.report.thinning import Columns, mark_gaps, thin
from tagcast.report.verdict import scored

DRAWN = 2400  # points in a chart at one time
_FINER = 6  # from one level of detail to the next


def plot_data(backtest: Backtest, horizon: int, budget: int) -> dict[str, Any]:
    """`budget` is about the number of points at the deepest zoom."""
    columns = backtest.columns(horizon)
    trend = {name: columns[name] for name in ("value", "status")}
    trend |= {"time": columns["time"] + horizon, "margin": columns["upper"] - columns["value"]}
    if len(trend["time"]) > 1 and not backtest.config.heat:
        trend = mark_gaps(trend, 10 * float(np.median(np.diff(trend["time"]))))
    results = sorted(backtest.results, key=lambda each: each.sampled)
    labs: Columns = {
        "time": np.array([each.sampled for each in results], np.int64),
        "value": np.array([each.value for each in results], float),
        "status": np.array([each.state != "learned" for each in results], np.int8),
    }
    levels = _levels(trend, budget)
    return {
        "drawn": DRAWN,
        "thinned": len(levels[-1]["time"]) < len(trend["time"]),
        "trend": [_packed(level) for level in levels],
        "labs": [_packed(level) for level in _levels(labs, budget)],
    } | _errors(scored(results, horizon), horizon)


def _levels(columns: Columns, budget: int) -> list[Columns]:
    """Coarsest first. The chart draws the finest one that fits the period in view."""
    levels, points = [], max(budget, DRAWN)
    while True:
        if len(columns["time"]) > points:
            columns = thin(columns, np.ptp(columns["time"]) / (points / 4))
        levels.append(columns)
        if (points := min(points, len(columns["time"]))) <= DRAWN:
            return levels[::-1]
        points = max(points // _FINER, DRAWN)


def _errors(results: Sequence[LabResult], horizon: int) -> dict[str, Any]:
    table = np.array([(each.sampled, each.value, *each.issued[horizon][:4]) for each in results]).reshape(-1, 6)
    time, lab, forecast, lower, upper, last_lab = table.T
    margin = (upper - lower) / 2
    miss, window = abs(lab - forecast), max(len(lab) // 25, 20)
    # An even share of the samples, and the worst misses whatever happens.
    shown = np.union1d(_evenly(len(lab), DRAWN), np.argsort(miss)[-DRAWN // 10 :])
    with np.errstate(invalid="ignore"):
        rolling = {
            "time": time[window - 1 :],
            "error": np.sqrt(_rolling(miss**2, window)),
            "last_lab_error": np.sqrt(_rolling((lab - last_lab) ** 2, window)),
            "coverage": _rolling(miss <= margin, window) / _rolling(np.isfinite(margin), window),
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


def _packed(columns: Columns) -> dict[str, list[str]]:
    """Each column as the name of a JavaScript typed array, and its bytes."""
    packed = {}
    for name, column in columns.items():
        array, kind = {"time": ("Float64", "<f8"), "status": ("Uint8", "u1")}.get(name, ("Float32", "<f4"))
        with np.errstate(over="ignore"):
            packed[name] = [array, b64encode(column.astype(kind).tobytes()).decode()]
    return packed
