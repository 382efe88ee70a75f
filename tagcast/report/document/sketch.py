"""A small trend that needs no script, for the report's first page and for a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.arrays import Floats
from tagcast.events import LabResult
from tagcast.report.findings.verdict import scored

_SIZE = 100  # of the drawing's coordinates, both ways


@dataclass(frozen=True)
class Sketch:
    """The latest results, each with the forecast and band that it was compared with, as SVG points."""

    results: int
    band: str
    forecast: str
    labs: str  # a path with a dot for each
    limits: list[float]  # the heights of the spec limits that are in view
    low: float
    high: float


def sketch(results: Sequence[LabResult], spec: tuple[float, float] | None, most: int) -> Sketch | None:
    """None with fewer than two results."""
    shown = [each for each in scored(results, 0)[-most:] if np.isfinite(each.issued[0].lower)]
    if len(shown) < 2:
        return None
    table = np.array([(each.value, *each.issued[0][:3]) for each in shown])
    low, high = table.min(), table.max()

    def heights(values: Floats) -> Floats:
        return np.asarray((high - values) / (high - low or 1) * _SIZE)

    across = np.linspace(0, _SIZE, len(shown))
    lab, value, lower, upper = heights(table).T
    return Sketch(
        results=len(shown),
        band=" ".join([*_points(across, lower), *_points(across, upper)[::-1]]),
        forecast=" ".join(_points(across, value)),
        labs=" ".join(f"M{point}h0.01" for point in _points(across, lab)),
        limits=heights(np.array([limit for limit in spec or () if low <= limit <= high])).tolist(),
        low=low,
        high=high,
    )


def _points(across: Floats, down: Floats) -> list[str]:
    return [f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True)]
