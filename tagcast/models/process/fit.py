"""Fits the process model: the inputs' terms and the disturbance take turns."""

from dataclasses import dataclass

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.process.data import INHERITED_WORTH, Inheritance, Results, Scales, Setup, scales_of
from tagcast.models.process.disturbance import Disturbance, Whitener, fit_disturbance
from tagcast.models.process.priors import Priors
from tagcast.models.process.search import LEVEL_VARIANCE, MOST_TERMS, Beliefs, Posterior, Search, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.smoothing import best_smoothing
from tagcast.models.process.terms import Terms

_SWEEPS = (2, 2, 3)  # after each fit of the disturbance
_NEGLIGIBLE = 0.02  # of the scatter's variance over all results: a column that can explain less is not searched with
_BREAK = 4.5  # standard deviations of a step in the residuals, from which it is an outlier or a jump
_MOST_JUMPS = 8
_OUTLIER_TRUST = 1e-4


@dataclass(frozen=True, slots=True)
class Fit:
    """All that stays the same until the next fit."""

    scales: Scales
    terms: Terms
    beliefs: Beliefs
    limits: Floats  # of each term's gain
    disturbance: Disturbance
    dead_times: Floats  # for each of the scales' inputs: until half of its response has come through
    smoothing: Floats  # for the same: see `best_smoothing`

    def bequest(self) -> Inheritance:
        """What a new grade starts from."""
        beliefs = self.beliefs
        return Inheritance(
            self.scales, self.disturbance, beliefs.gains, beliefs.variances, beliefs.acts, beliefs.shapes
        )


def fit_process(results: Results, setup: Setup, most: int | None = None) -> tuple[Fit, Posterior]:
    """The fit, and the posterior of its terms' coefficients, the lab's level and the drift at the last sample."""
    results = results.in_order()
    scales, shapes = scales_of(results, setup), response_shapes(setup.ages)
    priors = Priors(scales, setup, shapes)
    values = (results.values - scales.lab_centre) / scales.lab_unit
    most = min(most or MOST_TERMS, MOST_TERMS)
    scaled = scales.scaled(results.profiles)
    search = Search(scaled, values, scales.seen, priors, shapes, most)
    gaps, trust, levels = np.diff(results.times) / scales.gap, results.trust, _levels(results)
    expected, worth = Disturbance(), 1.0
    if setup.inherited:
        old = setup.inherited.disturbance
        scatter = old.scatter * (setup.inherited.scales.lab_unit / scales.lab_unit) ** 2
        expected, worth = Disturbance(old.duration, old.strength, scatter), INHERITED_WORTH

    disturbance = expected
    for sweeps in (*_SWEEPS, 0):
        terms = search.terms(final=not sweeps)
        design = search.design(terms, levels)
        table = _table(design, values, terms, disturbance)
        disturbance, _ = fit_disturbance(gaps, trust, table, disturbance, expected, worth)
        whiten = Whitener(disturbance, gaps, trust)
        if sweeps and len(scales.inputs):
            search.whiten_by(whiten, levels)
            for _ in range(sweeps):
                search.sweep()
        if sweeps:
            terms = search.terms()
            design = search.design(terms, levels)
            mean = regress(whiten(design), whiten(values), terms).mean
            kept = terms.means.size + _levels(results).shape[1]
            trust, levels = allow_for_breaks(results, values - design[:, :kept] @ mean[:kept])
    dead_times = np.array([shapes.quantiles(belief, [0.5])[0] for belief in search.beliefs.shapes])
    smoothing = best_smoothing(scaled, setup.ages)
    fit = Fit(scales, terms, search.beliefs, priors.limits[terms.places], disturbance, dead_times, smoothing)
    return fit, _with_drift(design, values, terms, whiten)


def allow_for_breaks(results: Results, residuals: Floats) -> tuple[Floats, Floats]:
    """Each result's trust, and the columns of the lab's levels.

    A lone result far from its neighbours is hardly trusted. Where the residuals jump and stay, as when an instrument
    is re-ranged, the results before the jump get a level of their own.
    """
    trust, levels, steps = results.trust.copy(), _levels(results), np.diff(residuals)
    if len(steps) < 2 * _MOST_JUMPS:
        return trust, levels
    # 85% of normal errors lie within 1.44 deviations. A coarse lab may mostly not move at all.
    deviation = max(float(np.quantile(np.abs(steps), 0.85)) / 1.44, float(steps.std()) / 2, 1e-4)
    large = np.abs(steps) > _BREAK * deviation
    returns = np.append(np.abs(steps[:-1] + steps[1:]) < np.maximum(np.abs(steps[:-1]), np.abs(steps[1:])) / 2, True)
    outliers = returns & (large | np.append(large[1:], False))
    outliers[-1] &= not outliers[-2]
    trust[1:][outliers] = _OUTLIER_TRUST
    jumps = np.flatnonzero(large & ~outliers & ~np.append(False, outliers[:-1]))
    jumps = jumps[np.argsort(-np.abs(steps[jumps]), kind="stable")[:_MOST_JUMPS]]
    return trust, np.column_stack([levels, np.arange(len(residuals))[:, None] <= jumps])


def _levels(results: Results) -> Floats:
    """A constant, and a column for each grade but that of the last result."""
    grades = np.zeros(len(results.values)) if results.grades is None else results.grades
    return np.column_stack([np.ones(len(grades)), grades[:, None] == np.setdiff1d(grades, grades[-1:])])


def _table(design: Floats, values: Floats, terms: Terms, disturbance: Disturbance) -> Floats:
    """The regression as `fit_disturbance` takes it."""
    levels = design.shape[1] - terms.means.size
    scaled = design * np.sqrt(np.append(terms.variances, np.full(levels, LEVEL_VARIANCE)))
    matters = np.vecdot(scaled.T, scaled.T) > _NEGLIGIBLE * disturbance.scatter
    return np.column_stack([scaled[:, matters], values - design[:, : terms.means.size] @ terms.means.ravel()])


def _with_drift(design: Floats, values: Floats, terms: Terms, whiten: Whitener) -> Posterior:
    """Keeps of the levels only the present one, and adds the drift."""
    mean, covariance = regress(whiten(design), whiten(values), terms)
    drifts, variance = whiten.last_drift(np.column_stack([design, values]))
    to_state = np.vstack([np.eye(terms.means.size + 1, len(mean)), -drifts[:-1]])
    mean, covariance = to_state @ mean, to_state @ covariance @ to_state.T
    mean[-1] += drifts[-1]
    covariance[-1, -1] += variance
    return Posterior(mean, covariance)
