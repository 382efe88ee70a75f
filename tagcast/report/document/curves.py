"""An input's response curves, ready to draw in the report and on the page."""

from typing import Any

import numpy as np

from tagcast.report.trends.thinning import plain
from tagcast.streamer import Curve, InputGain
from tagcast.times import DAY, HOUR, MINUTE, SECOND

_TIME_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}
_LEAST_UNITS = 3  # that a time axis spans, so that its labels are mostly whole numbers


def response_curves(gain: InputGain, unit: str) -> list[dict[str, Any]]:
    """Each has the change in the lab value as its y. An input that could be noise has none."""
    curves = []
    over_time, over_range = gain.over_time, gain.over_range
    if gain.rank and over_time:
        fitting = (name for name, size in _TIME_UNITS.items() if over_time.x[-1] >= _LEAST_UNITS * size)
        time_unit = next(fitting, "seconds")
        title = f"After {gain.tag} rises by 1 {unit}".strip()
        times = [time / _TIME_UNITS[time_unit] for time in over_time.x]
        curves.append(_drawable(over_time, title, time_unit) | {"x": times})
    if over_range:
        model = {"model": plain(np.array(gain.model_over_range.y))} if gain.model_over_range else {}
        curves.append(_drawable(over_range, f"Over the range of {gain.tag}", unit or gain.tag) | model)
    return curves


def _drawable(curve: Curve, title: str, x_title: str) -> dict[str, Any]:
    numbers = {name: plain(np.array(getattr(curve, name), float)) for name in ("x", "y", "low", "high")}
    return {"title": title, "x_title": x_title, "model": []} | numbers
