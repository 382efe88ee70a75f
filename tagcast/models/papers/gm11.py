"""GM(1,1): the grey model of a short series, with its posterior test."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tagcast.models.arrays import ModelError, as_series, check_counts
from tagcast.models.base import Floats

GRADES = (("good", 0.95, 0.35), ("qualified", 0.80, 0.50), ("just", 0.70, 0.65))  # the least P and the greatest C
_MAX_EXPONENT = 700.0  # math.exp overflows beyond
_PROBABLE_ERROR = 0.6745  # deviations within which half of all normal errors lie


class GM11:
    """Fits `x(k) + a z(k) = u`, where z is the accumulated series, and follows the exponential that solves it.

    An exponential cannot reach zero, so a series that touches or crosses it is first raised by `shift`.
    `a` and `u` then describe the raised series; fitted values and forecasts are always in the series' own terms.

    >>> grey = GM11().fit([2.02, 2.01, 1.99, 1.98, 2.00, 2.01, 2.02, 2.04])
    >>> grey.forecast(3).round(4)
    array([2.0331, 2.0397, 2.0462])
    >>> round(grey.c, 3), grey.p, grey.grade
    (0.689, 0.625, 'unqualified')
    """

    a: float  # the development coefficient, per step: negative for growth
    u: float  # the grey input
    shift: float
    step: float  # the mean time between samples; 1 without sample times

    def fit(self, series: ArrayLike, times: ArrayLike | None = None) -> Self:
        """`times` are the sample times, oldest first and in any unit, if the spacing is uneven."""
        values = as_series(series)
        count = len(values)
        if times is None:
            self._times, self.step, gaps = None, 1.0, [1.0] * (count - 2)
        else:
            self._times, self.step = _checked_times(times, count)
            gaps = [(later - earlier) / self.step for earlier, later in pairwise(self._times[1:])]
        self._values = values
        self.shift = 0.0
        low, high = min(values), max(values)
        if count < 3 or low == high:
            self.a, self.u, self._second = 0.0, values[-1], values[-1]
        # A sudden jump can also give a curve on the wrong side of zero, and has the same cure.
        elif low <= 0 <= high or self._solve(values, gaps) * math.copysign(1.0, high) <= 0:
            # This keeps neighbours' ratios within exp(2 / (count + 1)), the classical condition for GM(1,1).
            self.shift = (high - low) * (count + 1) / 2 - low
            self._solve([value + self.shift for value in values], gaps)
        return self

    def _solve(self, values: list[float], gaps: list[float]) -> float:
        """Least squares in one pass. Returns the curve's value at the second sample."""
        # Accumulating by trapezoids gives the textbook's background values when the spacing is even.
        # They are counted from the second sample, in units of the largest value, to keep the sums well scaled.
        second, unit = values[1], abs(max(values, key=abs))
        previous = start = second / unit
        z = sum_z = sum_zz = sum_x = sum_zx = 0.0
        for value, gap in zip(values[2:], gaps, strict=True):
            value /= unit
            z += 0.5 * gap * (previous + value)
            previous = value
            sum_z += z
            sum_zz += z * z
            sum_x += value - start
            sum_zx += z * (value - start)
        count = len(values) - 1
        spread = sum_zz - sum_z * sum_z / count
        self.a = a = (sum_z * sum_x / count - sum_zx) / spread if spread > 0 else 0.0
        rate = second + unit * (sum_x + a * sum_z) / count + 0.5 * a * second
        self.u = rate + a * values[0]
        self._second = rate * -math.expm1(min(-a, _MAX_EXPONENT)) / a if a else rate
        return self._second

    def forecast(self, steps: int = 1) -> Floats:
        """The next values, one `step` apart."""
        check_counts(0, steps=steps)
        times = self._times
        last = len(self._values) - 2 if times is None else (times[-1] - times[:2][-1]) / self.step
        exponents = [min(-self.a * (last + ahead), _MAX_EXPONENT) for ahead in range(1, steps + 1)]
        return np.array([self._second * math.exp(exponent) - self.shift for exponent in exponents])

    def at(self, times: ArrayLike) -> Floats:
        """The curve at any times. Without sample times, the samples lie at 0, 1, 2 and so on."""
        origin = 1.0 if self._times is None else self._times[:2][-1]
        exponents = -self.a * (np.asarray(times, dtype=np.float64) - origin) / self.step
        curve: Floats = self._second * np.exp(np.minimum(exponents, _MAX_EXPONENT)) - self.shift
        return curve

    @property
    def times(self) -> Floats:
        return np.array(self._times or range(len(self._values)), dtype=np.float64)

    @property
    def fitted(self) -> Floats:
        """A value per sample. The first is the sample itself: the model's initial condition."""
        return np.concatenate([self._values[:1], self.at(self.times[1:])])

    @property
    def residuals(self) -> Floats:
        residuals: Floats = np.array(self._values) - self.fitted
        return residuals

    @property
    def c(self) -> float:
        """The residuals' standard deviation over the data's. 0 for a constant series, which is fitted exactly."""
        return float(self._relative_residuals().std())

    @property
    def p(self) -> float:
        """The share of residuals within 0.6745 of the data's standard deviation from their mean."""
        residuals = self._relative_residuals()
        return float(np.mean(np.abs(residuals - residuals.mean()) < _PROBABLE_ERROR))

    @property
    def grade(self) -> str:
        """`good`, `qualified`, `just` or `unqualified`."""
        return posterior_grade(self.c, self.p)

    def _relative_residuals(self) -> Floats:
        return self.residuals / (float(np.std(self._values)) or 1.0)


def posterior_grade(c: float, p: float) -> str:
    """The best grade for which both C and P suffice."""
    return next((name for name, least_p, most_c in GRADES if p >= least_p and c <= most_c), "unqualified")


def _checked_times(times: ArrayLike, count: int) -> tuple[list[float], float]:
    """The sample times and their mean spacing."""
    stamps = as_series(times, "sample times")
    if len(stamps) != count:
        raise ModelError(f"there are {count} values but {len(stamps)} sample times")
    if stamps != sorted(stamps):
        raise ModelError("the sample times must be in order, oldest first")
    span = stamps[-1] - stamps[0]
    return stamps, span / (count - 1) if span else 1.0
