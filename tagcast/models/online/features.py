"""From profiles to the numbers that models see."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Scale
from tagcast.models.base import Floats
from tagcast.models.online.history import TrainingSet

_Numbers = TypeVar("_Numbers", Floats, float)

MARGIN = 1.5  # a model follows an input this many times its learned range beyond that range, and no further
BANDS = (1, 3, 6, 10)  # the columns at which the bands of a coarse profile begin
_MANY = 5000  # numbers, from which looking at their ends is quicker than clipping them
_PER_COLUMN = ("centre", "factor", "low", "high")
_RARE = 200  # one value in this many, at each end, may be a spike


@dataclass(frozen=True)
class FeatureScaler:
    """The inputs that one fit uses, with their scales and bounds, and the lab's scale."""

    inputs: NDArray[np.intp]
    centre: Floats  # these four have the shape of a profile, since broadcasting along a short axis is slow
    factor: Floats
    low: Floats
    high: Floats
    lab_centre: float
    lab_unit: float

    @classmethod
    def of(cls, window: TrainingSet, inputs: NDArray[np.intp] | None = None) -> "FeatureScaler":
        """Inputs that never varied are left out, and so are retired ones."""
        columns = window.columns
        inputs = np.flatnonzero(~window.retired[-1]) if inputs is None else inputs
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
        used = used if len(self.inputs) == profiles.shape[1] else used.take(self.inputs, axis=1)
        scaled = used - self.centre
        scaled *= self.factor
        if scaled.size > _MANY and self._inside[0] <= scaled.min() and scaled.max() <= self._inside[1]:
            return scaled
        return np.minimum(np.maximum(scaled, self.low, out=scaled), self.high, out=scaled)

    @cached_property
    def _inside(self) -> tuple[float, float]:
        """The range that lies within every input's bounds."""
        return float(self.low.max()), float(self.high.min())

    def of_present(self) -> "FeatureScaler":
        """One that leaves out each profile's past."""
        return replace(self, **{name: getattr(self, name)[:, :1].copy() for name in _PER_COLUMN})

    @cached_property
    def key(self) -> bytes:
        """The same for all that scale profiles alike."""
        numbers = np.concatenate([getattr(self, name)[:, 0] for name in _PER_COLUMN])
        return bytes([self.centre.shape[1]]) + self.inputs.tobytes() + numbers.tobytes()

    def labs(self, values: _Numbers) -> _Numbers:
        return (values - self.lab_centre) / self.lab_unit

    def undo(self, values: _Numbers) -> _Numbers:
        return values * self.lab_unit + self.lab_centre


class Profiles:
    """Some profiles, as given and as scaled. Members that were fitted together have one scaler, and share its work."""

    __slots__ = ("_scaled", "raw")

    def __init__(self, raw: Floats) -> None:
        self.raw = raw
        self._scaled: dict[bytes, Floats] = {}

    def scaled(self, scaler: FeatureScaler) -> Floats:
        """It must not be written to."""
        if (scaled := self._scaled.get(scaler.key)) is None:
            scaled = self._scaled[scaler.key] = scaler.scaled(self.raw)
        return scaled


def newest_of(window: TrainingSet) -> Profiles:
    return Profiles(window.profiles(slice(-1, None)))


def learned_range(values: Floats) -> tuple[Floats, Floats]:
    """Each column's range with its margin. A rare spike does not stretch it, unless nothing else ever moved."""
    ordered = np.sort(values.T.copy()).T
    rare = int(len(values) / _RARE + 0.75)
    low, high = ordered[rare], ordered[-1 - rare]
    low, high = np.where(high > low, low, ordered[0]), np.where(high > low, high, ordered[-1])
    return low - MARGIN * (high - low), high + MARGIN * (high - low)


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
    joined = np.empty((len(rows), (end := rows.shape[1]) + sum([each.shape[-1] for each in more])))
    joined[:, :end] = rows
    for each in more:
        joined[:, end : (end := end + each.shape[-1])] = each
    return joined
