"""Fits the model with interactions, starting from the inputs, delays and curves of the one with added effects."""

from dataclasses import replace
from functools import partial

import numpy as np

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.process.breaks import allow_for_breaks
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.disturbance import Disturbance, fit_disturbance
from tagcast.models.process.fit import Fit, disturbance_table, with_drift
from tagcast.models.process.interacting import InteractingModel, Interactions
from tagcast.models.process.model import ProcessModel
from tagcast.models.process.search import Posterior, Prior, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.shift import ShiftWhitener
from tagcast.models.process.terms import GAIN, SQUARE, WIDTH

_FEWEST = 40  # results
_CLEAR_BOWL = 3.0  # standard deviations
_MOST_CURVED = 3  # setpoints, as each adds a column for every input
_CLEARLY = 4.0  # the deviance that interactions must save
_SHIFT_SHARES = (0.2, 0.5, 0.8, 0.93)  # of the drift, for the leading setpoint
_OTHER_SHARE = 0.3  # of the rest, for the other curved setpoints. Results are too few to tell
_BOWL_VARIANCE = 0.25  # of the factor on the bowl that the products imply
_OTHER_DELAY = 0.05  # a Bayes factor for the setpoint's delay, below which an input keeps its own
# The shares of the lab's variance that one coefficient is expected to explain. Learning them did worse in simulation.
_FAINT = 0.02  # a gain, or a setpoint's bowl, that added effects were too rough to show
_PRODUCT_OF_BOWL, _LEAST_PRODUCT = 0.025, 0.001  # the first is of what the setpoint's bowl explains
_LEAST_SPREAD = 0.01  # the variance of a column that has hardly moved


def as_interacting(added: ProcessModel, results: Results, setup: Setup) -> InteractingModel | None:
    """A model with interactions, if a setpoint is curved and the results prefer that to the `added` effects."""
    curved = _curved_setpoints(added, setup) if len(results.values) >= _FEWEST else []
    if not curved:
        return None
    regression = _Regression(added, results.in_order(), setup, curved)
    to_beat = regression.added_deviance() - _CLEARLY / len(results.values)
    regression.linearise()
    regression.fit_drifts(_SHIFT_SHARES[1:2])
    regression.linearise()
    deviance = regression.fit_drifts(_SHIFT_SHARES)
    return regression.model() if deviance < to_beat else None


def _curved_setpoints(model: ProcessModel, setup: Setup) -> list[int]:
    """The terms of those with a clear bowl, or whose stated gain allows a peak. The most curved comes first."""
    curved, moved = [], model.fit.scales.moved[model.fit.terms.places]
    for term, index in enumerate(model.inputs.tolist()):
        stated, place = setup.known.get(index), WIDTH * term + SQUARE
        if stated and not stated.firm and moved[term]:
            low, high = stated.gain_range
            certainty = model.state[place] ** 2 / model.covariance[place, place]
            if low < 0 < high or certainty > _CLEAR_BOWL**2:
                curved.append((certainty, term))
    return [term for _, term in sorted(curved, reverse=True)[:_MOST_CURVED]]


class _Regression:
    """The terms, the products and the levels, on the standardised scales. The first curved setpoint is the leader."""

    def __init__(self, added: ProcessModel, results: Results, setup: Setup, curved: list[int]) -> None:
        self._added, self._results, self._setup, self._curved = added, results, setup, curved
        scales = added.fit.scales
        self._scaled = scales.scaled(results.profiles)
        self._values = (results.values - scales.lab_centre) / scales.lab_unit
        residuals = self._values - added.parts(results.profiles).sum(axis=1) / scales.lab_unit
        self._trust, self._levels = allow_for_breaks(results, residuals)
        self._whiten = results.whitener(added.fit.disturbance, scales.gap, self._trust)

        free = np.flatnonzero(~np.isin(added.inputs, setup.firm_inputs))
        pairs = [(term, other) for at, term in enumerate(curved) for other in np.setdiff1d(free, curved[: at + 1])]
        self._pairs = np.array(pairs, np.intp).reshape(-1, 2).T
        self._fit = _with_shared_delay(added.fit, curved[0], free, setup)
        columns = self._fit.terms.columns(self._scaled)
        self._columns, self._acting = columns.reshape(len(columns), -1), columns[:, :, GAIN]
        self._prior = self._prior_for(columns.var(axis=0), self._acting[:, self._pairs].prod(axis=1).var(axis=0))
        terms = self._acting.shape[1]
        self._interactions = Interactions(self._pairs, np.zeros((terms, terms)), np.zeros((0, 1 + terms)), np.ones(1))
        self._design = np.hstack([self._columns, self._interactions.columns(self._acting), self._levels])

    def added_deviance(self) -> float:
        """For each result, without interactions."""
        fit = self._added.fit
        design = np.hstack([fit.terms.columns(self._scaled).reshape(len(self._values), -1), self._levels])
        table = disturbance_table(design, self._values, fit.terms, fit.disturbance)
        whitener = partial(self._results.whitener, gap=fit.scales.gap, trust=self._trust)
        return fit_disturbance(whitener, table, fit.disturbance, Disturbance(), 1.0)[1]

    def linearise(self) -> None:
        """A step of Gauss and Newton's method, with the setpoints' slopes and the leader's shift as they now seem.

        Its products are taken to shift its bowl, a (x + shift)². So the square of the shift tells of them too.
        """
        mean, covariance = regress(self._whiten(self._design), self._whiten(self._values), self._prior)
        size, curved, leader = self._columns.shape[1], np.array(self._curved), self._curved[0]
        couplings = np.zeros(self._interactions.bowl.shape)
        couplings[*self._pairs] = mean[size : size + self._pairs.shape[1]]
        couplings += couplings.T
        square = WIDTH * leader + SQUARE
        bowl = mean[square]
        shifts = couplings[leader] * bowl / (2 * bowl**2 + 4 * covariance[square, square])  # none, for an unsure bowl
        couplings[curved, curved] = 2 * mean[WIDTH * curved + SQUARE]
        slopes = np.column_stack([mean[WIDTH * curved + GAIN], couplings[curved]])
        slopes /= np.sqrt(np.mean((slopes[:, 0] + self._acting @ slopes[:, 1:].T) ** 2, axis=0))[:, None] + 1e-100
        self._interactions = replace(self._interactions, bowl=2 * bowl * np.outer(shifts, shifts), slopes=slopes)

        self._design = np.hstack([self._columns, self._interactions.columns(self._acting), self._levels])
        shift, own = self._acting @ shifts, np.flatnonzero(self._pairs[0] == leader)
        self._design[:, square] -= shift**2
        self._design[:, size + own] += shift[:, None] * self._acting[:, self._pairs[1, own]]

    def fit_drifts(self, candidates: tuple[float, ...]) -> float:
        """Takes the best of these shares for the leader's shift, with its disturbance. Gives its deviance."""
        gaps, slopes = np.diff(self._results.times), self._interactions.drift_columns(self._acting)
        whitener = partial(ShiftWhitener, gaps=gaps / self._fit.scales.gap, trust=self._trust, slopes=slopes)
        others = np.full(len(self._curved) - 1, _OTHER_SHARE / max(len(self._curved) - 1, 1))
        disturbance, tried = self._fit.disturbance, []
        table = disturbance_table(self._design, self._values, self._prior, disturbance)
        for share in candidates:
            shares = np.append(share, (1 - share) * np.append(others, 1 - others.sum()))
            shifting = partial(whitener, shares=shares)
            disturbance, deviance = fit_disturbance(shifting, table, disturbance, Disturbance(), 1.0)
            tried.append((deviance, disturbance, shares))
        deviance, disturbance, shares = min(tried, key=lambda each: each[0])
        self._fit = replace(self._fit, disturbance=disturbance)
        self._interactions = replace(self._interactions, shares=shares)
        self._whiten = whitener(disturbance, shares=shares)
        return deviance

    def model(self) -> InteractingModel:
        mean, covariance = with_drift(self._design, self._values, self._prior, self._whiten)
        level, last = len(self._prior.means), len(mean) - 1
        mean[level - 1] += 1  # the regression had the bowl in its other columns, and here only what that missed
        # Into the order of the state. The level stands in for the last result's own error, which only rates need.
        order = [*range(level), *range(level + 1, last), level, level, last]
        posterior = Posterior(mean[order], covariance[np.ix_(order, order)])
        return InteractingModel(self._fit, posterior, self._added.time, self._interactions)

    def _prior_for(self, spreads: Floats, product_spreads: Floats) -> Prior:
        """The arguments are the variances of the terms' columns, and of the products."""
        terms, faint = self._fit.terms, np.zeros(spreads.shape, bool)
        faint[~np.isin(self._added.inputs, list(self._setup.known)), GAIN] = faint[self._curved, SQUARE] = True
        variances = np.maximum(terms.variances, faint * _FAINT / spreads.clip(_LEAST_SPREAD))
        bowls = self._added.coefficients[:, SQUARE] ** 2 * spreads[:, SQUARE]
        products = (_PRODUCT_OF_BOWL * bowls[self._pairs[0]]).clip(_LEAST_PRODUCT) / product_spreads.clip(_LEAST_SPREAD)
        means = np.append(terms.means, np.zeros(len(products) + 1))
        return Prior(means, np.concatenate([variances.ravel(), products, [_BOWL_VARIANCE]]))


def _with_shared_delay(fit: Fit, leader: int, free: Indices, setup: Setup) -> Fit:
    """An input's added effect may be too weak to show its delay. It takes the leader's, unless that does not fit."""
    places, shapes = fit.terms.places, fit.beliefs.shapes.copy()
    fits = shapes[places[free]] @ (shapes[places[leader]] / response_shapes(setup.ages).prior)
    alike, filters, dead_times = free[fits > _OTHER_DELAY], fit.terms.filters.copy(), fit.dead_times.copy()
    shapes[places[alike]], dead_times[places[alike]] = shapes[places[leader]], dead_times[places[leader]]
    filters[alike, GAIN] = filters[leader, GAIN]
    terms, beliefs = replace(fit.terms, filters=filters), replace(fit.beliefs, shapes=shapes)
    return replace(fit, terms=terms, beliefs=beliefs, dead_times=dead_times)
