"""An input's response curves, ready to draw in the report and on the page."""

from typing import Any

import numpy as np

from tagcast.report.thinning import plain
from tagcast.streamer import Curve, InputGain
from tagcast.times import DAY, HOUR, MINUTE, SECOND

_TIME_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}
_LEAST_UNITS = 3  # that a time axis spans, so that its labels are mostly whole numbers


def response_curves(gain: InputGain, unit: str) -> list[dict[str, Any]]:
    """Each has the change in the lab value as its y. An input that could be noise has none."""
    curves = []
    if gain.rank and (curve := gain.over_time):
        name = next((name for name, size in _TIME_UNITS.items() if curve.x[-1] >= _LEAST_UNITS * size), "seconds")
        title = f"After {gain.tag} rises by 1 {unit}".strip()
        curves.append(_drawable(curve, title, name) | {"x": [time / _TIME_UNITS[name] for time in curve.x]})
    if gain.rank and (curve := gain.over_range):
        model = {"model": plain(np.array(gain.model_over_range.y))} if gain.model_over_range else {}
        curves.append(_drawable(curve, f"Over the range of {gain.tag}", unit or gain.tag) | model)
    return curves


def _drawable(curve: Curve, title: str, x_title: str) -> dict[str, Any]:
    numbers = {name: plain(np.array(getattr(curve, name), float)) for name in ("x", "y", "low", "high")}
    return {"title": title, "x_title": x_title, "model": []} | numbers
