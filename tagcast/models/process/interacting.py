"""A plant in which a setpoint's curve moves with the other inputs, as the best dose of fuel does with moisture.

An added effect cannot say that. It would give moisture its mean effect over the history, which is none if fuel was
kept near its peak, and so would mislead as soon as advice saves fuel. So the model gains the products of each curved
setpoint with the other inputs, and a part of its drift shifts the most curved one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.process.fit import Fit
from tagcast.models.process.model import ERROR, LEVEL, ProcessModel
from tagcast.models.process.search import Posterior
from tagcast.models.process.terms import GAIN, WIDTH

SHIFT = ERROR  # in the state. Only rates need the last result's own error


@dataclass(frozen=True, slots=True)
class Interactions:
    """Which terms act together. Everything is on the standardised scales."""

    pairs: Indices  # two rows of terms
    slope: Floats  # of the shifted setpoint: at the usual point, and then for one unit of each term
    share: float  # of the drift's variance, that the shift has

    def products(self, values: Floats) -> Floats:
        return values[:, self.pairs[0]] * values[:, self.pairs[1]]

    def slopes(self, values: Floats) -> Floats:
        """By how much a shift of 1 moves the lab, at each of these rows."""
        return np.asarray(self.slope[0] + values @ self.slope[1:])


class InteractingModel(ProcessModel):
    """In its state, the products' coefficients follow the terms'."""

    def __init__(self, fit: Fit, posterior: Posterior, time: float, interactions: Interactions) -> None:
        self._start(fit, posterior, time)
        self.interactions, count = interactions, len(fit.terms.places)
        self.drifts = slice(SHIFT, None)
        self.drift_variances = fit.disturbance.drift * np.array([interactions.share, 1 - interactions.share])
        self._products = np.zeros((count, count), np.intp)  # each pair's place in the state, or 0
        self._products[*interactions.pairs] = np.arange(WIDTH * count, len(self.state) + LEVEL)
        self._products += self._products.T
        self.slope_places = np.hstack([self.slope_places, self._products, np.full((count, 1), SHIFT)])

    def predict(self, times: NDArray[Any], profiles: Floats) -> Floats:
        columns = self.fit.terms.columns(self.fit.scales.scaled(profiles))
        acting, own = columns[:, :, GAIN], np.einsum("rtc,tc->r", columns, self.coefficients)
        together = np.vecdot(acting, self.added_slopes(acting)) / 2
        shifted = self.state[SHIFT] * self._kept_until(times) * self.interactions.slopes(acting)
        return np.asarray(self.level(times) + (own + together + shifted) * self.fit.scales.lab_unit)

    def parts(self, profiles: Floats) -> Floats:
        """Each of a pair has half of what they add together."""
        acting = self._acting(profiles)
        return np.asarray(super().parts(profiles) + acting * self.added_slopes(acting) * self.fit.scales.lab_unit / 2)

    def steady_rows(self, values: Floats) -> Floats:
        return self._widened(super().steady_rows(values), values)

    def slope_columns(self, values: Floats, kept: float) -> Floats:
        by_products = values[:, None] * (self._products > 0)
        by_shift = np.broadcast_to(kept * self.interactions.slope[1:, None], (*values.shape, 1))
        return np.concatenate([super().slope_columns(values, kept), by_products, by_shift], axis=2)

    def added_slopes(self, values: Floats) -> Floats:
        return np.asarray(values @ np.where(self._products, self.state[self._products], 0))

    def _row(self, profile: Floats) -> Floats:
        return np.asarray(self._widened(super()._row(profile)[None], self._acting(profile[None]))[0])

    def _acting(self, profiles: Floats) -> Floats:
        terms = self.fit.terms
        return np.asarray(np.vecdot(self.fit.scales.scaled(profiles)[:, terms.places], terms.filters[:, GAIN]))

    def _widened(self, rows: Floats, values: Floats) -> Floats:
        rows = np.hstack([rows[:, :LEVEL], self.interactions.products(values), rows[:, LEVEL:]])
        rows[:, SHIFT] = self.interactions.slopes(values)
        return rows
