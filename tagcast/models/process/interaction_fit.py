"""Fits the model with interactions, starting from the inputs, delays and curves of the one with added effects."""

import math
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
from tagcast.models.process.search import Prior, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.shift import ShiftWhitener
from tagcast.models.process.terms import GAIN, SQUARE, WIDTH

_FEWEST = 40  # results
_CLEAR_BOWL = 3.0  # standard deviations
_MOST_CURVED = 3  # setpoints, as each adds a column for every input
_CLEARLY = 4.0  # the deviance that interactions must save
_SHIFT_SHARES = (0.2, 0.5, 0.8, 0.93)  # of the drift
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
    regression.fit_drifts(_SHIFT_SHARES[1:2])  # so that the slopes of the next are better known
    return regression.model() if regression.fit_drifts(_SHIFT_SHARES) < to_beat else None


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
        self._acting = columns[:, :, GAIN]
        products = self._acting[:, self._pairs].prod(axis=1)
        self._design = np.hstack([columns.reshape(len(columns), -1), products, self._levels])
        self._prior = self._prior_for(columns.var(axis=0), products.var(axis=0))

    def added_deviance(self) -> float:
        """For each result, without interactions."""
        fit = self._added.fit
        design = np.hstack([fit.terms.columns(self._scaled).reshape(len(self._values), -1), self._levels])
        table = disturbance_table(design, self._values, fit.terms, fit.disturbance)
        whitener = partial(self._results.whitener, gap=fit.scales.gap, trust=self._trust)
        return fit_disturbance(whitener, table, fit.disturbance, Disturbance(), 1.0)[1]

    def fit_drifts(self, shares: tuple[float, ...]) -> float:
        """Takes the best of these shares for the shift, with its disturbance. Gives the deviance for each result."""
        slope = self._leaders_slope()
        slopes = slope[0] + self._acting @ slope[1:]
        size, gaps = math.sqrt(np.mean(slopes**2)) or 1.0, np.diff(self._results.times) / self._fit.scales.gap
        whitener = partial(ShiftWhitener, gaps=gaps, trust=self._trust, slopes=slopes / size)
        disturbance, tried = self._fit.disturbance, {}
        table = disturbance_table(self._design, self._values, self._prior, disturbance)
        for share in shares:
            tried[share] = fit_disturbance(partial(whitener, share=share), table, disturbance, Disturbance(), 1.0)
            disturbance = tried[share][0]
        share = min(tried, key=lambda each: tried[each][1])
        disturbance, deviance = tried[share]
        self._fit = replace(self._fit, disturbance=disturbance)
        self._interactions = Interactions(self._pairs, slope / size, share)
        self._whiten = whitener(disturbance, share=share)
        return deviance

    def model(self) -> InteractingModel:
        posterior = with_drift(self._design, self._values, self._prior, self._whiten)
        return InteractingModel(self._fit, posterior, self._added.time, self._interactions)

    def _prior_for(self, spreads: Floats, product_spreads: Floats) -> Prior:
        """The arguments are the variances of the terms' columns, and of the products."""
        terms, faint = self._fit.terms, np.zeros(spreads.shape, bool)
        faint[~np.isin(self._added.inputs, list(self._setup.known)), GAIN] = faint[self._curved, SQUARE] = True
        variances = np.maximum(terms.variances, faint * _FAINT / spreads.clip(_LEAST_SPREAD))
        bowls = self._added.coefficients[:, SQUARE] ** 2 * spreads[:, SQUARE]
        products = (_PRODUCT_OF_BOWL * bowls[self._pairs[0]]).clip(_LEAST_PRODUCT) / product_spreads.clip(_LEAST_SPREAD)
        return Prior(np.append(terms.means, np.zeros(len(products))), np.append(variances, products))

    def _leaders_slope(self) -> Floats:
        """As `Interactions.slope`, under the disturbance that was fitted last."""
        mean = regress(self._whiten(self._design), self._whiten(self._values), self._prior).mean
        leader, terms = self._curved[0], self._acting.shape[1]
        slope, own = np.zeros(1 + terms), np.flatnonzero(self._pairs[0] == leader)
        slope[0], slope[1 + leader] = mean[WIDTH * leader + GAIN], 2 * mean[WIDTH * leader + SQUARE]
        slope[1 + self._pairs[1, own]] = mean[WIDTH * terms + own]
        return slope


def _with_shared_delay(fit: Fit, leader: int, free: Indices, setup: Setup) -> Fit:
    """An input's added effect may be too weak to show its delay. It takes the leader's, unless that does not fit."""
    places, shapes = fit.terms.places, fit.beliefs.shapes.copy()
    fits = shapes[places[free]] @ (shapes[places[leader]] / response_shapes(setup.ages).prior)
    alike, filters, dead_times = free[fits > _OTHER_DELAY], fit.terms.filters.copy(), fit.dead_times.copy()
    shapes[places[alike]], dead_times[places[alike]] = shapes[places[leader]], dead_times[places[leader]]
    filters[alike, GAIN] = filters[leader, GAIN]
    terms, beliefs = replace(fit.terms, filters=filters), replace(fit.beliefs, shapes=shapes)
    return replace(fit, terms=terms, beliefs=beliefs, dead_times=dead_times)
