"""Checks and array arithmetic that the methods share."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

from tagcast.errors import UserError
from tagcast.models.base import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
_MARGIN = 1.5  # a model follows an input this many times its usual range beyond that range, and no further
_RARE = 200  # one value in this many, at each end, may be a spike
FOLDS = 4  # each fit learns three quarters of the rows


class ModelError(UserError, ValueError):
    """Data or a setting that a method cannot use. It is a ValueError too, as scikit-learn's callers expect."""


def as_series(values: ArrayLike, name: str = "series") -> list[float]:
    """One or more finite numbers. A list, since plain Python beats numpy on a handful of labs."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the {name} must hold numbers: {error}") from error
    if array.ndim != 1 or not array.size:
        raise ModelError(f"the {name} must be a flat list of at least one number, but has shape {array.shape}")
    series: list[float] = array.tolist()
    if not math.isfinite(sum(series)):
        raise ModelError(f"the {name} must not have missing or infinite values")
    return series


def check_counts(least: int, **settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, (int, Integral)) or value < least:
            raise ModelError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_positive(**settings: object) -> None:
    """None passes: it leaves a setting to be tuned."""
    for name, value in settings.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ModelError(f"{name} must be a positive number, not {value!r}")


def rowwise(rows: Floats, weights: Floats) -> Floats:
    """`rows @ weights`, a row at a time. One large product rounds differently as the number of rows changes."""
    return (np.ascontiguousarray(rows)[:, None, :] @ weights)[:, 0]


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    root: Floats = lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
    return root.T @ root


def usual_range(values: Floats) -> tuple[Floats, Floats]:
    """Each column's range. A rare spike does not stretch it, unless nothing else ever moved."""
    ordered = np.sort(values, axis=0)
    rare = int(len(values) / _RARE + 0.75)
    low, high = ordered[rare], ordered[-1 - rare]
    return np.where(high > low, low, ordered[0]), np.where(high > low, high, ordered[-1])


def learned_range(values: Floats) -> tuple[Floats, Floats]:
    """Each column's usual range with its margin."""
    low, high = usual_range(values)
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def standardised(
    profiles: Floats, inputs: Indices, centre: Floats, factor: Floats, low: Floats, high: Floats
) -> Floats:
    """The profiles of these rising `inputs`, scaled and bounded.

    The other arrays have the shape of one scaled profile. Broadcasting and `clip` are slow along a profile's short
    rows: they would add 4% to a replay with `auto`, and 6% to one of many inputs with `linear`.
    """
    used = profiles if len(inputs) == profiles.shape[1] else profiles.take(inputs, axis=1)
    scaled = used - centre
    scaled *= factor
    return np.minimum(np.maximum(scaled, low, out=scaled), high, out=scaled)


def spread_rows(count: int, most: int) -> Indices:
    """The indices of at most `most` of `count` rows, in order, from all over the record.

    The choice is random but fixed, because an even stride could lock on to a cycle such as the shifts of a day.
    """
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def hold_out(count: int, fold: int) -> tuple[Indices, Indices]:
    """Rows to learn and rows to test: the record is cut into twelve stretches, and a fold tests every fourth.

    Stretches are unbroken, since neighbours in time give each other away. There are several, since one long stretch
    of a drifting or sorted record would test nothing but extrapolation.
    """
    tested = np.arange(count) * min(3 * FOLDS, count) // count % FOLDS == fold
    return np.flatnonzero(~tested), np.flatnonzero(tested)


@dataclass(frozen=True, slots=True)
class Scale:
    """Brings each column to mean 0 and deviation 1. A column that never varied stays 0, whatever it reads later."""

    mean: Floats
    deviation: Floats
    factor: Floats

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        mean, deviation = values.mean(axis=0), values.std(axis=0)
        varies = np.ptp(values, axis=0) > 1e-13 * np.abs(mean)  # any less is rounding
        varies &= deviation > 0
        return cls(mean, deviation * varies, varies / np.where(varies, deviation, 1.0))

    def apply(self, values: Floats) -> Floats:
        return (values - self.mean) * self.factor

    def undo(self, values: Floats) -> Floats:
        return values * self.deviation + self.mean
