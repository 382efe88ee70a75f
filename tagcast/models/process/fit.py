"""Fits the process model: the inputs' terms and the disturbance take turns."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import rel_entr

from tagcast.models.base import Floats
from tagcast.models.process.breaks import allow_for_breaks, level_columns
from tagcast.models.process.data import INHERITED_WORTH, INHERITS_UNTIL, Inheritance, Results, Scales, Setup, scales_of
from tagcast.models.process.disturbance import Disturbance, Whitener, fit_disturbance
from tagcast.models.process.priors import Priors
from tagcast.models.process.search import LEVEL_VARIANCE, Beliefs, Posterior, Prior, Search, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.smoothing import best_smoothing
from tagcast.models.process.terms import Terms

_SWEEPS = (2, 2, 3)  # the most after each fit of the disturbance
_SETTLED = 0.25  # of the scatter's deviation: a sweep that moves no effect by that much is the last of its round
_FEW = 6  # results, below which one round finds all that there is to find
_NEGLIGIBLE = 0.02  # of the scatter's variance over all results: a column that can explain less is not searched with


@dataclass(frozen=True, slots=True)
class Fit:
    """All that stays the same until the next fit."""

    scales: Scales
    terms: Terms
    beliefs: Beliefs
    limits: Floats  # of each term's gain
    disturbance: Disturbance
    deviance: float  # for each result, in the units of their values
    shapes: Floats  # for each of the scales' inputs: its mean shape, if it acts
    dead_times: Floats  # for the same: until half of its response has come through
    smoothing: Floats  # for the same: see `best_smoothing`
    mediators: tuple[tuple[int, int], ...] = ()  # inputs that were left out, each with its setpoint


def fit_process(results: Results, setup: Setup) -> tuple[Fit, Posterior]:
    """The fit, and the posterior of its terms, the lab's level, and the last result's scatter and drift."""
    results = results.in_order()
    if len(results.values) >= INHERITS_UNTIL:
        setup = replace(setup, inherited=None)
    scales, shapes = scales_of(results, setup), response_shapes(setup.ages)
    priors = Priors(scales, setup, shapes)
    scaled, values = scales.scaled(results.profiles), (results.values - scales.lab_centre) / scales.lab_unit
    search = Search(scaled, values, scales.seen, priors, shapes)
    expected, worth, usual_step = _expectations(scales, setup.inherited)

    trust, levels = results.trust, level_columns(results)
    grades, disturbance, terms = levels.shape[1], expected, search.terms()
    design = search.design(terms, levels)
    rounds, is_settled = _SWEEPS if len(values) >= _FEW else _SWEEPS[:1], False
    for done, sweeps in enumerate((*rounds, 0)):
        whitener = partial(results.whitener, gap=scales.gap, trust=trust)
        table = disturbance_table(design, values, terms, disturbance)
        disturbance, deviance = fit_disturbance(whitener, table, disturbance, expected, worth)
        whiten = whitener(disturbance)
        if is_settled or not sweeps:
            break
        if len(scales.inputs):
            search.whiten_by(whiten, levels)
            is_settled = search.settle(sweeps, _SETTLED * math.sqrt(disturbance.scatter)) and done > 0
            terms = search.terms(final=True)
            design = search.design(terms, levels)
        mean, without_jumps = regress(whiten(design), whiten(values), terms).mean, slice(terms.means.size + grades)
        residuals = values - design[:, without_jumps] @ mean[without_jumps]
        trust, levels = allow_for_breaks(results, residuals, usual_step)
        design = np.hstack([design[:, : terms.means.size], levels])

    beliefs = search.beliefs
    # The shapes were found from the results too, which counts against a fit as far as they were unexpected.
    unexpected = float(beliefs.acts @ rel_entr(beliefs.shapes, priors.shapes + 1e-12).sum(axis=1))
    deviance += 2 * math.log(scales.lab_unit) + 2 * unexpected / len(values)
    dead_times = np.array([shapes.quantiles(belief, [0.5])[0] for belief in beliefs.shapes])
    smoothing = best_smoothing(scaled, setup.ages)
    limits, mean_shapes = priors.limits[terms.places], beliefs.shapes @ shapes.weights
    fit = Fit(scales, terms, beliefs, limits, disturbance, deviance, mean_shapes, dead_times, smoothing)
    return fit, with_drift(design, values, terms, whiten)


def inherit(results: Results, setup: Setup) -> Inheritance:
    """What a new grade starts from, given the results of the others."""
    fit, _ = fit_process(results, setup)
    beliefs = fit.beliefs
    return Inheritance(fit.scales, fit.disturbance, beliefs.gains, beliefs.variances, beliefs.acts, beliefs.shapes)


def _expectations(scales: Scales, inherited: Inheritance | None) -> tuple[Disturbance, float, float]:
    """The disturbance that is expected, how many results that is worth, and the usual step between residuals."""
    if inherited is None:
        return Disturbance(), 1.0, math.inf
    scatter = inherited.disturbance.scatter * (inherited.scales.lab_unit / scales.lab_unit) ** 2
    usual_step = 1.5 * math.sqrt(scatter * (2 + inherited.disturbance.strength))
    return replace(inherited.disturbance, scatter=scatter), INHERITED_WORTH, usual_step


def disturbance_table(design: Floats, values: Floats, terms: Terms | Prior, disturbance: Disturbance) -> Floats:
    """The regression as `fit_disturbance` takes it."""
    levels = design.shape[1] - terms.means.size
    scaled = design * np.sqrt(np.append(terms.variances, np.full(levels, LEVEL_VARIANCE)))
    matters = np.vecdot(scaled.T, scaled.T) > _NEGLIGIBLE * disturbance.scatter
    return np.column_stack([scaled[:, matters], values - design[:, : terms.means.size] @ terms.means.ravel()])


def with_drift(design: Floats, values: Floats, terms: Terms | Prior, whiten: Whitener) -> Posterior:
    """Keeps of the levels only the present one, and adds the last result's scatter and drift."""
    mean, covariance = regress(whiten(design), whiten(values), terms)
    estimates, their_covariance = whiten.last_state(np.column_stack([design, values]))
    to_state = np.vstack([np.eye(terms.means.size + 1, len(mean)), -estimates[:, :-1]])
    mean, covariance = to_state @ mean, to_state @ covariance @ to_state.T
    last = slice(-len(estimates), None)
    mean[last] += estimates[:, -1]
    covariance[last, last] += their_covariance
    return Posterior(mean, covariance)
