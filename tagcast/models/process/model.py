"""The process model between two fits: a Kalman filter follows its coefficients and its bias."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.fit import Fit
from tagcast.models.process.mediators import fit_without_mediators
from tagcast.models.process.search import Posterior
from tagcast.models.process.terms import GAIN, WIDTH

LEVEL, ERROR, DRIFT = -3, -2, -1  # the state's last entries. Only rates depend on the last result's own error
CONSTANTS = (1.0, 0.0, 1.0)  # what a row has for those
_FAR = 3.0  # deviations, from which a result counts for less; two such results in a row are a jump
_SIZE_GAIN = 0.05  # the innovations' size is averaged over about 20 results
_GAIN_DRIFT = 0.005  # the share by which a gain may change from one result to the next
_GRID = np.linspace(0, 1, 64)


class ProcessModel:
    """The lab as the sum of the inputs' responses, a drifting bias, and scatter. Its constructor is its fit.

    >>> random = np.random.default_rng(0)
    >>> profiles = random.normal(size=(100, 2, 4))
    >>> values = 5 + 3 * profiles[:, 0, 2] + random.normal(0, 0.1, 100)
    >>> results = Results(np.arange(100), profiles, values, np.ones(100), usable=np.ones(2, bool))
    >>> model = ProcessModel(results, Setup(ages=np.arange(5)))
    >>> model.predict(np.array([100]), np.array([[[0, 0, 1, 0], [1, 1, 1, 1]]])).round(1)
    array([8.])
    """

    integrating = False

    def __init__(self, results: Results, setup: Setup) -> None:
        self._start(*fit_without_mediators(results, setup), float(results.times.max()))

    def _start(self, fit: Fit, posterior: Posterior, time: float) -> None:
        self.fit, (self._mean, self.covariance) = fit, posterior
        self.term_scales = fit.scales.of_inputs(fit.terms.places)
        self.time = time  # of the newest sample
        self.drifts = np.array([DRIFT])  # the entries of the state that fade
        self.drift_variances = np.array([fit.disturbance.drift])  # theirs in the long run
        self.size = 1.0  # of the recent innovations' variance, over what the model expects
        self._last_far = 0.0  # the last innovation, if it was far out
        self._gains = WIDTH * np.arange(len(self.fit.limits)) + GAIN
        self.slope_places = self._gains[:, None] + np.arange(WIDTH)  # in the state, of each term's `slope_columns`
        self._firm = np.flatnonzero(np.isfinite(self.fit.limits).any(axis=1))
        self.state = self._within_limits()  # the terms' coefficients first

    @property
    def inputs(self) -> Indices:
        """Those that have a term."""
        return self.term_scales.inputs

    @property
    def coefficients(self) -> Floats:
        """By term and column, on the standardised scales."""
        return self.state[: WIDTH * len(self._gains)].reshape(-1, WIDTH)

    def shapes(self, inputs: int) -> Floats:
        """For each of so many inputs, the weights that sum its profile to the value which is acting on the lab."""
        filters = self.fit.terms.filters
        shapes = np.eye(1, filters.shape[2]).repeat(inputs, axis=0)
        shapes[self.fit.scales.inputs] = self.fit.shapes
        shapes[self.inputs] = filters[:, GAIN]
        return shapes

    def steady_rows(self, values: Floats) -> Floats:
        """The state's weights for terms that have long been at these standardised values."""
        columns = self.fit.terms.steady_columns(values).reshape(len(values), self.coefficients.size)
        return np.hstack([columns, np.full((len(values), len(CONSTANTS)), CONSTANTS)])

    def slope_columns(self, values: Floats, kept: float) -> Floats:
        """By row and term, the slopes of `steady_rows` at `slope_places`, with the share `kept` of the drifts."""
        return self.fit.terms.slope_columns(values)

    @property
    def couplings(self) -> Floats:
        """By pair of terms, what one unit of the one adds to the other's slope."""
        return np.zeros((len(self._gains), len(self._gains)))

    @property
    def bias(self) -> float:
        return float(self.state[DRIFT]) * self.fit.scales.lab_unit

    def as_fitted(self, results: Results) -> Results:
        """The rows that its regression takes for these results."""
        return results.in_order()

    def learn(self, time: float, profile: Floats, value: float, trust: float = 1.0) -> None:
        """Takes in one result."""
        scales, disturbance = self.fit.scales, self.fit.disturbance
        row, noise = self._row(profile), float(disturbance.noise(trust))
        if time >= self.time:
            self._advance(time)
        else:  # a late result says less about the drift of now
            kept = self._kept(time)
            noise += float(row[self.drifts] ** 2 @ self.drift_variances) * (1 - kept**2)
            row[self.drifts] *= kept
        self._update(row, (value - scales.lab_centre) / scales.lab_unit, noise)
        self.state = self._within_limits()

    def predict(self, times: NDArray[Any], profiles: Floats) -> Floats:
        """The lab's value for samples taken at `times`."""
        columns = self._columns(profiles).reshape(len(profiles), self.coefficients.size)
        values: Floats = self.level(times) + columns @ self.state[:LEVEL] * self.fit.scales.lab_unit
        return values

    def parts(self, profiles: Floats) -> Floats:
        """What each of `inputs` adds by not being at its usual point."""
        parts: Floats = np.einsum("rtc,tc->rt", self._columns(profiles), self.coefficients * self.fit.scales.lab_unit)
        return parts

    def level(self, times: NDArray[Any]) -> Floats:
        """The lab's value with every input at its usual point."""
        scales, kept = self.fit.scales, self._kept_until(times)
        level: Floats = scales.lab_centre + scales.lab_unit * (self.state[LEVEL] + self.state[DRIFT] * kept)
        return level

    def _columns(self, profiles: Floats) -> Floats:
        return self.fit.terms.own_columns(self.term_scales.scaled(profiles))

    def _row(self, profile: Floats) -> Floats:
        return np.concatenate([self._columns(profile[None]).ravel(), CONSTANTS])

    def _kept_until(self, times: NDArray[Any]) -> Floats:
        """The share of the drift that is left at these times."""
        lasts = self.fit.scales.gap * self.fit.disturbance.duration
        return np.asarray(np.exp(np.minimum(self.time - times, 0) / lasts))

    def _kept(self, time: float) -> float:
        """The share of the drift that lasts between the newest sample and this time."""
        return math.exp(-abs(time - self.time) / self.fit.scales.gap / self.fit.disturbance.duration)

    def _update(self, row: Floats, value: float, noise: float) -> None:
        innovation = value - float(row @ self._mean)
        gain = self.covariance @ row
        variance = float(row @ gain) + noise
        excess = innovation**2 / (_FAR**2 * variance * max(self.size, 1.0))
        self.size += _SIZE_GAIN * (min(innovation**2 / variance, _FAR**2 * max(self.size, 1.0)) - self.size)
        jumped = excess > 1 and innovation * self._last_far > 0
        self._last_far = innovation if excess > 1 and not jumped else 0.0
        if jumped:
            self.covariance[LEVEL, LEVEL] += innovation**2
            gain[LEVEL] += innovation**2
            variance += innovation**2
        elif excess > 1:
            variance *= excess
        self._mean += gain * (innovation / variance)
        self.covariance -= gain[:, None] * gain / variance
        if not math.isfinite(innovation + variance):
            raise FloatingPointError("the process model has lost its precision")

    def _advance(self, time: float) -> None:
        kept, covariance, gains = self._kept(time), self.covariance, self._gains
        covariance[gains, gains] += (_GAIN_DRIFT * self._mean[gains]) ** 2
        for place, variance in zip(self.drifts.tolist(), self.drift_variances.tolist(), strict=True):
            self._mean[place] *= kept
            covariance[place] *= kept
            covariance[:, place] *= kept
            covariance[place, place] += variance * (1 - kept**2)
        self.time = time

    def _within_limits(self) -> Floats:
        """The state, given that each firm gain lies in its range. The others make up for what is moved."""
        if not len(self._firm):
            return self._mean
        state, gains, limits = self._mean.copy(), self._gains[self._firm], self.fit.limits[self._firm]
        links = self.covariance[:, gains]
        for place, (gain, (low, high)) in enumerate(zip(gains, limits, strict=True)):
            link, variance = links[:, place].copy(), float(links[gain, place])
            if variance > 0:
                mean, new_variance = _truncated(float(state[gain]), variance, low, high)
                state += link * (mean - state[gain]) / variance
                links -= np.outer(link, link[gains]) * (variance - new_variance) / variance**2
        state[gains] = state[gains].clip(*limits.T)  # one gain's move may have pushed another out
        return state


def _truncated(mean: float, variance: float, low: float, high: float) -> tuple[float, float]:
    """The mean and variance of a normal distribution's part between two bounds, however far out they lie.

    >>> np.round(_truncated(0.0, 1.0, 0.0, math.inf), 1)
    array([0.8, 0.4])
    """
    nearest = min(max(mean, low), high)
    reach = 4 * variance / max(math.sqrt(variance), abs(nearest - mean))  # where nearly all of it lies
    start, end = max(low, nearest - reach), min(high, nearest + reach)
    points = start + (end - start) * _GRID
    weights = np.exp(((nearest - mean) ** 2 - (points - mean) ** 2) / (2 * variance))
    centre = float(np.average(points, weights=weights))
    return centre, float(np.average((points - centre) ** 2, weights=weights))
