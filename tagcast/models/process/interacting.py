"""A plant in which a setpoint's curve moves with the other inputs, as the best dose of fuel does with moisture.

An added effect cannot say that. It would give moisture its mean effect over the history, which is none if fuel was
kept near its peak, and so would mislead as soon as advice saves fuel. So the model gains the products of each curved
setpoint with the other inputs, and parts of its drift shift their curves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.process.fit import Fit
from tagcast.models.process.model import DRIFT, LEVEL, ProcessModel
from tagcast.models.process.search import Posterior
from tagcast.models.process.terms import GAIN


@dataclass(frozen=True, slots=True)
class Interactions:
    """Which terms act together. Everything is on the standardised scales."""

    pairs: Indices  # two rows of terms
    bowl: Floats  # by pair of terms: the curvature among the inputs that shift the leading setpoint's bowl
    slopes: Floats  # of each curved setpoint: at the usual point, and then for one unit of each term
    shares: Floats  # of the drift's variance: each curved setpoint's shift, and then the bias

    def columns(self, values: Floats) -> Floats:
        """The products, and then the bowl."""
        return np.column_stack([values[:, self.pairs].prod(axis=1), np.vecdot(values @ self.bowl, values) / 2])

    def drift_columns(self, values: Floats) -> Floats:
        """By how much each drift moves the lab, at these rows."""
        return np.column_stack([self.slopes[:, 0] + values @ self.slopes[:, 1:].T, np.ones(len(values))])


class InteractingModel(ProcessModel):
    """Its state has the terms, the columns of its `interactions`, the shifts, and then the usual last entries."""

    def __init__(self, fit: Fit, posterior: Posterior, time: float, interactions: Interactions) -> None:
        self._start(fit, posterior, time)
        self.interactions, count, first = interactions, len(fit.terms.places), self.coefficients.size
        self._bowl = first + interactions.pairs.shape[1]  # its place in the state
        shifts = np.arange(self._bowl + 1, len(self.state) + LEVEL)
        self.drifts, self.drift_variances = np.append(shifts, DRIFT), fit.disturbance.drift * interactions.shares
        self._products = np.zeros((count, count), np.intp)  # each pair's place in the state, or 0
        self._products[*interactions.pairs] = np.arange(first, self._bowl)
        self._products += self._products.T
        common = np.tile([self._bowl, *shifts], (count, 1))
        self.slope_places = np.hstack([self.slope_places, self._products, common])

    @property
    def couplings(self) -> Floats:
        products = np.where(self._products, self.state[self._products], 0)
        return np.asarray(products + self.state[self._bowl] * self.interactions.bowl)

    def predict(self, times: NDArray[Any], profiles: Floats) -> Floats:
        columns = self._columns(profiles)
        acting, own = columns[:, :, GAIN], np.einsum("rtc,tc->r", columns, self.coefficients)
        together = np.vecdot(acting @ self.couplings, acting) / 2
        slope = self.state[self.drifts[:-1]] @ self.interactions.slopes
        shifted = (slope[0] + acting @ slope[1:]) * self._kept_until(times)
        return np.asarray(self.level(times) + (own + together + shifted) * self.fit.scales.lab_unit)

    def parts(self, profiles: Floats) -> Floats:
        """Each of a pair has half of what they add together."""
        acting = self._acting(profiles)
        return np.asarray(super().parts(profiles) + acting * (acting @ self.couplings) * self.fit.scales.lab_unit / 2)

    def steady_rows(self, values: Floats) -> Floats:
        return self._widened(super().steady_rows(values), values)

    def slope_columns(self, values: Floats, kept: float) -> Floats:
        by_products, by_bowl = values[:, None] * (self._products > 0), (values @ self.interactions.bowl)[:, :, None]
        by_shifts = kept * self.interactions.slopes[None, :, 1:].mT.repeat(len(values), axis=0)
        return np.concatenate([super().slope_columns(values, kept), by_products, by_bowl, by_shifts], axis=2)

    def _row(self, profile: Floats) -> Floats:
        return np.asarray(self._widened(super()._row(profile)[None], self._acting(profile[None]))[0])

    def _acting(self, profiles: Floats) -> Floats:
        return np.asarray(np.vecdot(self.term_scales.scaled(profiles), self.fit.terms.filters[:, GAIN]))

    def _widened(self, rows: Floats, values: Floats) -> Floats:
        shifts = self.interactions.drift_columns(values)[:, :-1]
        return np.hstack([rows[:, :LEVEL], self.interactions.columns(values), shifts, rows[:, LEVEL:]])
