"""From profiles to the numbers that models see."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from tagcast.model_catalog import FIT_ROWS
from tagcast.models.arrays import Scale
from tagcast.models.base import Floats
from tagcast.models.online.training.history import TrainingSet

_Numbers = TypeVar("_Numbers", Floats, float)

MARGIN = 1.5  # a model follows an input this many times its learned range beyond that range, and no further
BANDS = (1, 3, 6, 10)  # the columns at which the bands of a coarse profile begin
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
    whole: bytes = b""  # the key of a scaler that this is a part of
    places: NDArray[np.intp] | None = None  # of the inputs among that one's, unless it has them all

    @classmethod
    def of(cls, window: TrainingSet) -> "FeatureScaler":
        """Inputs that never varied are left out, and so are retired ones."""
        window = window[-FIT_ROWS:]  # so that all members that are fitted together agree
        columns, inputs = window.columns, np.flatnonzero(~window.retired[-1])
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
        scaled = self.cut(profiles, None if len(self.inputs) == profiles.shape[1] else self.inputs) - self.centre
        scaled *= self.factor
        if is_within(scaled, self._inside):
            return scaled
        return np.minimum(np.maximum(scaled, self.low, out=scaled), self.high, out=scaled)

    def cut(self, profiles: Floats, inputs: NDArray[np.intp] | None) -> Floats:
        """The columns that it uses, of these inputs or else of all."""
        used = profiles[:, :, : self.centre.shape[1]]
        return used if inputs is None else used.take(inputs, axis=1)

    @cached_property
    def _inside(self) -> float:
        """The size up to which a number lies within every input's bounds."""
        return float(np.minimum(-self.low, self.high).min(initial=np.inf))

    def of_present(self) -> "FeatureScaler":
        """One that leaves out each profile's past."""
        numbers = {name: getattr(self, name)[:, :1].copy() for name in _PER_COLUMN}
        return replace(self, **numbers, whole=self.key, places=None)

    def of_inputs(self, places: NDArray[np.intp]) -> "FeatureScaler":
        """One for some of its inputs."""
        numbers = {name: getattr(self, name)[places] for name in ("inputs", *_PER_COLUMN)}
        return replace(self, **numbers, whole=self.key, places=places)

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
            whole = self._scaled.get(scaler.whole)
            scaled = scaler.scaled(self.raw) if whole is None else scaler.cut(whole, scaler.places)
            self._scaled[scaler.key] = scaled
        return scaled


class Newest(Profiles):
    """The last row of a window, read once for all members."""

    __slots__ = ("_levels", "_raw_levels", "since_change", "since_drift", "time", "trust", "unseen", "value")

    def __init__(self, window: TrainingSet) -> None:
        super().__init__(window.profiles(slice(-1, None)))
        self.time, self.value = float(window.times.item(-1)), window.values.item(-1)
        self.unseen, self.trust = window.unseen.item(-1), window.trust.item(-1)
        self.since_drift, self.since_change = window.since_drift.item(-1), window.since_change.item(-1)
        self._raw_levels = window.levels[-1]
        self._levels: dict[tuple[float, float], Floats] = {}

    def levels(self, scaler: FeatureScaler) -> Floats:
        """Scaled. They must not be written to."""
        if (levels := self._levels.get(key := (scaler.lab_centre, scaler.lab_unit))) is None:
            levels = self._levels[key] = scaler.labs(self._raw_levels)
        return levels


def is_within(numbers: Floats, size: float) -> bool:
    """Whether none of these finite numbers is larger, on either side of zero. It takes one pass."""
    numbers = numbers.ravel()
    return not len(numbers) or bool(abs(numbers.item(blas.idamax(numbers))) <= size)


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
