"""From profiles to the numbers that models see."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import FIT_ROWS
from tagcast.models.arrays import Scale, learned_range, standardised
from tagcast.models.base import Floats
from tagcast.models.online.training.history import TrainingSet

_Numbers = TypeVar("_Numbers", Floats, float)

BANDS = (1, 3, 6, 10)  # the columns at which the bands of a coarse profile begin
_PER_COLUMN = ("centre", "factor", "low", "high")


@dataclass(frozen=True)
class FeatureScaler:
    """The inputs that one fit uses, with their scales and bounds, and the lab's scale."""

    inputs: NDArray[np.intp]
    centre: Floats  # these four have a row per input, and a column for each column of a profile that is used
    factor: Floats
    low: Floats
    high: Floats
    lab_centre: float
    lab_unit: float

    @classmethod
    def of(cls, window: TrainingSet) -> "FeatureScaler":
        """Inputs that never varied are left out, and so are those that are gone."""
        window = window[-FIT_ROWS:]  # so that all members that are fitted together agree
        columns, inputs = window.columns, np.flatnonzero(~window.left_out[-1])
        now = window.present[:, inputs]
        low, high = learned_range(now)
        scale = Scale.of(now.clip(low, high))
        used = scale.factor > 0
        bounds = (low - scale.mean) * scale.factor, (high - scale.mean) * scale.factor
        centre, factor, low, high = (np.repeat(v[used, None], columns, 1) for v in (scale.mean, scale.factor, *bounds))
        labs = window.targets()
        unit = max(float(labs.std()), 1e-9 * abs(float(labs.mean()))) or 1.0
        return cls(inputs[used], centre, factor, low, high, float(labs.mean()), unit)

    def scaled(self, profiles: Floats) -> Floats:
        used = profiles[:, :, : self.centre.shape[1]]
        return standardised(used, self.inputs, self.centre, self.factor, self.low, self.high)

    def of_present(self) -> "FeatureScaler":
        """One that leaves out each profile's past."""
        numbers = {name: getattr(self, name)[:, :1].copy() for name in _PER_COLUMN}
        return replace(self, **numbers)

    def of_inputs(self, places: NDArray[np.intp]) -> "FeatureScaler":
        """One for some of its inputs."""
        numbers = {name: getattr(self, name)[places] for name in ("inputs", *_PER_COLUMN)}
        return replace(self, **numbers)

    def labs(self, values: _Numbers) -> _Numbers:
        return (values - self.lab_centre) / self.lab_unit

    def undo(self, values: _Numbers) -> _Numbers:
        return values * self.lab_unit + self.lab_centre


class Newest:
    """The last row of a window, read once for all members."""

    def __init__(self, window: TrainingSet) -> None:
        self.profiles = window.profiles(slice(-1, None))
        self.time, self.value = float(window.times[-1]), float(window.values[-1])
        self.unseen, self.trust = int(window.unseen[-1]), float(window.trust[-1])
        self.since_drift, self.since_change = int(window.since_drift[-1]), int(window.since_change[-1])
        self.unsettled = bool(window.unsettled[-1])


def coarse(scaled: Floats, starts: tuple[int, ...] = BANDS) -> Floats:
    """The means of bands of columns. The oldest columns, from the last start on, are left out."""
    rows, inputs, columns = scaled.shape
    means = _band_means(columns, starts)
    return (scaled.reshape(rows * inputs, columns) @ means).reshape(rows, inputs, means.shape[1])


@cache
def _band_means(columns: int, starts: tuple[int, ...]) -> Floats:
    edges = [0, *(start for start in starts if start < columns)]
    if len(edges) <= len(starts):
        edges.append(columns)
    means = np.zeros((columns, len(edges) - 1))
    for band, (start, end) in enumerate(pairwise(edges)):
        means[start:end, band] = 1 / (end - start)
    return means


def flat(scaled: Floats) -> Floats:
    return scaled.reshape(len(scaled), scaled.shape[1] * scaled.shape[2])


def beside(rows: Floats, *more: Floats) -> Floats:
    """`rows`, with more columns added. Where those are given as one row, it serves for all."""
    for columns in more:
        width = rows.shape[1]
        wider = np.empty((len(rows), width + columns.shape[-1]))
        wider[:, :width], wider[:, width:] = rows, columns
        rows = wider
    return rows
