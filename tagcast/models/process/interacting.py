"""A plant in which a setpoint's curve moves with the other inputs, as the best dose of fuel does with moisture.

An added effect cannot say that. It would give moisture its mean effect over the history, which is none if fuel was
kept near its peak, and so would mislead as soon as advice saves fuel. So the model gains the products of each curved
setpoint with the other inputs, and a part of its drift shifts the most curved one.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.process.breaks import allow_for_breaks
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.disturbance import Disturbance, Whitener, fit_disturbance
from tagcast.models.process.fit import Fit, disturbance_table, with_drift
from tagcast.models.process.model import ERROR, LEVEL, ProcessModel
from tagcast.models.process.search import Posterior, Prior, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.shift import ShiftWhitener
from tagcast.models.process.terms import GAIN, SQUARE, WIDTH

SHIFT = ERROR  # in the state. Only rates need the last result's own error

_FEWEST = 40  # results
_CLEAR_BOWL = 3.0  # standard deviations
_MOST_CURVED = 3  # setpoints, as each adds a column for every input
_CLEARLY = 12.0  # the deviance that interactions must save
_SHIFT_SHARES = (0.1, 0.5, 0.8, 0.93)  # of the drift
_USUAL_VARIANCE = 0.005  # that a coefficient explains, of the lab's. It counts as one more in each group
_LEAST_SPREAD = 0.01  # the variance of a column, below which it has hardly moved
_ROUNDS = 4  # of learning the priors
_SAME_DELAY = 4.0  # the odds that an input which shifts a curve acts with that setpoint's delay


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
        slopes = self.interactions.slopes(self._acting(profiles))
        shifts = self.state[SHIFT] * self._kept_until(times) * self.fit.scales.lab_unit
        return np.asarray(self.level(times) + self.parts(profiles).sum(axis=1) + shifts * slopes)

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


def as_interacting(added: ProcessModel, results: Results, setup: Setup) -> InteractingModel | None:
    """A model with interactions, if a setpoint is curved and the results clearly prefer that to the `added` effects."""
    curved = _curved_setpoints(added, setup) if len(results.values) >= _FEWEST else []
    if not curved:
        return None
    results, scales = results.in_order(), added.fit.scales
    scaled, values = scales.scaled(results.profiles), (results.values - scales.lab_centre) / scales.lab_unit
    trust, levels = allow_for_breaks(results, values - added.parts(results.profiles).sum(axis=1) / scales.lab_unit)
    plain, disturbance = partial(results.whitener, gap=scales.gap, trust=trust), added.fit.disturbance
    design = np.hstack([added.fit.terms.columns(scaled).reshape(len(values), -1), levels])
    table = disturbance_table(design, values, added.fit.terms, disturbance)
    to_beat = fit_disturbance(plain, table, disturbance, Disturbance(), 1.0)[1] - _CLEARLY / len(values)

    fit = _with_shared_delay(added.fit, curved[0], setup)
    columns = fit.terms.columns(scaled)
    acting, (pairs, groups) = columns[:, :, GAIN], _pairs(added, curved, setup)
    design = np.hstack([columns.reshape(len(values), -1), acting[:, pairs[0]] * acting[:, pairs[1]], levels])
    none = np.zeros(pairs.shape[1])
    least = Prior(np.append(fit.terms.means, none), np.append(fit.terms.variances, none))
    prior, mean = _learn_prior(design, values, plain(disturbance), least, groups)

    slope = np.append(mean[WIDTH * curved[0] + GAIN], np.zeros(acting.shape[1]))
    slope[1 + curved[0]] = 2 * mean[WIDTH * curved[0] + SQUARE]
    own = np.flatnonzero(pairs[0] == curved[0])
    slope[1 + pairs[1, own]] = mean[fit.terms.means.size + own]
    slopes = slope[0] + acting @ slope[1:]
    size = math.sqrt(np.mean(slopes**2)) or 1.0
    shifting = partial(ShiftWhitener, gaps=np.diff(results.times) / scales.gap, trust=trust, slopes=slopes / size)
    table, tried = disturbance_table(design, values, prior, disturbance), {}
    for share in _SHIFT_SHARES:
        tried[share] = fit_disturbance(partial(shifting, share=share), table, disturbance, Disturbance(), 1.0)
        disturbance = tried[share][0]
    share = min(tried, key=lambda each: tried[each][1])
    disturbance, deviance = tried[share]
    if deviance > to_beat:
        return None
    whiten = shifting(disturbance, share=share)
    prior, _ = _learn_prior(design, values, whiten, least, groups)
    posterior, interactions = with_drift(design, values, prior, whiten), Interactions(pairs, slope / size, share)
    return InteractingModel(replace(fit, disturbance=disturbance), posterior, added.time, interactions)


def _curved_setpoints(model: ProcessModel, setup: Setup) -> list[int]:
    """The terms of those with a clear bowl, or whose stated gain allows a peak. The most curved comes first."""
    curved, moved = [], model.fit.scales.moved[model.fit.terms.places]
    for term, index in enumerate(model.inputs.tolist()):
        stated, place = setup.known.get(index), WIDTH * term + SQUARE
        if stated and not stated.firm and moved[term]:
            low, high = stated.gain_range
            if low < 0 < high or model.state[place] ** 2 > _CLEAR_BOWL**2 * model.covariance[place, place]:
                curved.append(term)
    return sorted(curved, key=lambda term: -abs(model.coefficients[term, SQUARE]))[:_MOST_CURVED]


def _pairs(model: ProcessModel, curved: list[int], setup: Setup) -> tuple[Indices, list[Indices]]:
    """The products, and the groups of coefficients that are expected to be of one size.

    Those are each setpoint's products, its bowl, and the gains that added effects were too rough to show.
    """
    free = np.flatnonzero(~np.isin(model.inputs, setup.firm_inputs)).tolist()
    pairs = [(term, other) for at, term in enumerate(curved) for other in free if other not in curved[: at + 1]]
    rows = np.array(pairs, np.intp).reshape(-1, 2).T
    products = [model.coefficients.size + np.flatnonzero(rows[0] == term) for term in curved]
    bowls = [np.array([WIDTH * term + SQUARE]) for term in curved]
    faint = (model.fit.terms.variances[:, GAIN] < _USUAL_VARIANCE) & ~np.isin(model.inputs, list(setup.known))
    return rows, [*products, *bowls, WIDTH * np.flatnonzero(faint) + GAIN]


def _learn_prior(
    design: Floats, values: Floats, whiten: Whitener, least: Prior, groups: list[Indices]
) -> tuple[Prior, Floats]:
    """Raises the groups' variances to what the results show (MacKay's update). Also gives the coefficients.

    Each variance is half its group's and half its own, so that one large product can stand among many of none.
    """
    spreads, variances = design.var(axis=0).clip(_LEAST_SPREAD), least.variances.copy()
    design, values = whiten(design), whiten(values)
    for group in groups:
        variances[group] += _USUAL_VARIANCE / spreads[group]
    for _ in range(_ROUNDS):
        mean, covariance = regress(design, values, Prior(least.means, variances))
        for group in groups:
            squares, left = mean[group] ** 2, covariance.diagonal()[group]
            usual = (squares @ spreads[group] + _USUAL_VARIANCE) / ((1 - left / variances[group]).sum() + 1)
            variances[group] = np.maximum((usual / spreads[group] + squares + left) / 2, least.variances[group])
    return Prior(least.means, variances), mean


def _with_shared_delay(fit: Fit, leader: int, setup: Setup) -> Fit:
    """An input's added effect may be too weak to show its delay. It takes the setpoint's, as far as that fits."""
    shapes, places, beliefs = response_shapes(setup.ages), fit.terms.places, fit.beliefs
    shared = beliefs.shapes[places[leader]]
    odds = _SAME_DELAY * beliefs.free_shapes[places] @ (shared / shapes.prior)
    weights = (odds / (1 + odds) * ~np.isin(fit.scales.inputs[places], list(setup.known)))[:, None]
    believed, filters, dead_times = beliefs.shapes.copy(), fit.terms.filters.copy(), fit.dead_times.copy()
    believed[places] += weights * (shared - believed[places])
    filters[:, GAIN] += weights * (filters[leader, GAIN] - filters[:, GAIN])
    dead_times[places] = [shapes.quantiles(belief, [0.5])[0] for belief in believed[places]]
    terms = replace(fit.terms, filters=filters)
    return replace(fit, terms=terms, beliefs=replace(beliefs, shapes=believed), dead_times=dead_times)
