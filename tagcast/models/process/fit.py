"""Fits the process model: the inputs' terms and the disturbance take turns."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import rel_entr

from tagcast.models.arrays import Scale
from tagcast.models.base import Floats
from tagcast.models.process.data import INHERITED_WORTH, INHERITS_UNTIL, Inheritance, Results, Scales, Setup, scales_of
from tagcast.models.process.disturbance import Disturbance, Whitener, fit_disturbance
from tagcast.models.process.priors import Priors
from tagcast.models.process.search import LEVEL_VARIANCE, MOST_TERMS, Beliefs, Posterior, Search, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.smoothing import best_smoothing
from tagcast.models.process.terms import GAIN, Terms

_SWEEPS = (2, 2, 3)  # after each fit of the disturbance
_NEGLIGIBLE = 0.02  # of the scatter's variance over all results: a column that can explain less is not searched with
_BREAK = 4.5  # standard deviations of a step in the residuals, from which it is an outlier or a jump
_MOST_JUMPS = 8
_OUTLIER_TRUST = 1e-4
_FEWEST_STEPS = 16  # that show how large a step usually is
_FOLLOWS = 0.4  # the correlation with a setpoint, from which an input may be passing on its effect
_WEAKEST = 0.5  # of the weak end of a stated gain: the least that bears the statement out


@dataclass(frozen=True, slots=True)
class Fit:
    """All that stays the same until the next fit."""

    scales: Scales
    terms: Terms
    beliefs: Beliefs
    limits: Floats  # of each term's gain
    disturbance: Disturbance
    deviance: float  # for each result, in the units of their values
    dead_times: Floats  # for each of the scales' inputs: until half of its response has come through
    smoothing: Floats  # for the same: see `best_smoothing`
    mediators: tuple[
        tuple[int, int], ...
    ] = ()  # inputs that were left out, each with the setpoint that acts through it


def fit_process(results: Results, setup: Setup, most: int | None = None) -> tuple[Fit, Posterior]:
    """The fit, and the posterior of its terms, the lab's level, and the last result's scatter and drift."""
    results = results.in_order()
    if len(results.values) >= INHERITS_UNTIL:
        setup = replace(setup, inherited=None)
    fit, posterior = _fit(results, setup, most)
    for setpoint in setup.known:
        # A setpoint may act through a measured input, as fuel does through a temperature, which then takes its credit.
        mediators = _followers(fit, results, setup, setpoint) if _shortfall(fit, setup, setpoint, 0) > 0 else []
        if mediators:
            usable = results.usable & ~np.isin(np.arange(len(results.usable)), mediators)
            without, its_posterior = _fit(replace(results, usable=usable), setup, most)
            if _shortfall(without, setup, setpoint, 2) < 1 - _WEAKEST:
                named = (*fit.mediators, *((index, setpoint) for index in mediators))
                results, fit, posterior = (
                    replace(results, usable=usable),
                    replace(without, mediators=named),
                    its_posterior,
                )
    return fit, posterior


def inherit(results: Results, setup: Setup, most: int | None = None) -> Inheritance:
    """What a new grade starts from, given the results of the others."""
    fit, _ = fit_process(results, setup, most)
    beliefs = fit.beliefs
    return Inheritance(fit.scales, fit.disturbance, beliefs.gains, beliefs.variances, beliefs.acts, beliefs.shapes)


def _shortfall(fit: Fit, setup: Setup, setpoint: int, deviations: float) -> float:
    """By which share a gain, less so many deviations, falls short of the weakest that was stated. NaN if moot."""
    effect, scales = setup.known[setpoint], fit.scales
    low, high = effect.gain_range
    if effect.firm or low <= 0 <= high or setpoint not in scales.inputs:
        return math.nan
    place = int(scales.inputs.searchsorted(setpoint))
    weakest = (
        min(low, high, key=abs) * setup.per_lab_unit(scales.lab_centre) * scales.deviation[place] / scales.lab_unit
    )
    margin = deviations * math.sqrt(fit.beliefs.variances[place]) / abs(weakest)
    return float(1 - fit.beliefs.acts[place] * fit.beliefs.gains[place] / weakest + margin)


def _followers(fit: Fit, results: Results, setup: Setup, setpoint: int) -> list[int]:
    """The inputs that act, and that move with the setpoint at some lag. Those of which something is stated stay."""
    scales, terms = fit.scales, fit.terms
    if len(results.values) <= _FEWEST_STEPS:
        return []
    whiten = results.whitener(fit.disturbance, scales.gap, results.trust)
    acting = terms.columns(scales.scaled(results.profiles))[:, :, GAIN]
    moves = results.profiles[:, setpoint]
    signals, moves = (Scale.of(each).apply(each) for each in (whiten(acting), whiten(moves - moves.mean())))
    likeness = np.abs(signals.T @ moves).max(axis=1) / len(moves)
    follows = (likeness > _FOLLOWS) & (fit.beliefs.acts[terms.places] > 0.5)
    return [index for index in scales.inputs[terms.places[follows]].tolist() if index not in setup.known]


def _fit(results: Results, setup: Setup, most: int | None) -> tuple[Fit, Posterior]:
    scales, shapes = scales_of(results, setup), response_shapes(setup.ages)
    priors = Priors(scales, setup, shapes)
    values = (results.values - scales.lab_centre) / scales.lab_unit
    most = min(most or MOST_TERMS, MOST_TERMS)
    scaled = scales.scaled(results.profiles)
    search = Search(scaled, values, scales.seen, priors, shapes, most)
    trust, levels = results.trust, _levels(results)
    expected, worth, usual_step = Disturbance(), 1.0, math.inf
    if setup.inherited:
        old = setup.inherited.disturbance
        scatter = old.scatter * (setup.inherited.scales.lab_unit / scales.lab_unit) ** 2
        expected, worth = Disturbance(old.duration, old.strength, scatter), INHERITED_WORTH
        usual_step = 1.5 * math.sqrt(scatter * (2 + old.strength))

    disturbance = expected
    for sweeps in (*_SWEEPS, 0):
        terms = search.terms(final=not sweeps)
        design = search.design(terms, levels)
        table = _table(design, values, terms, disturbance)
        whitener = partial(results.whitener, gap=scales.gap, trust=trust)
        disturbance, deviance = fit_disturbance(whitener, table, disturbance, expected, worth)
        whiten = whitener(disturbance)
        if sweeps and len(scales.inputs):
            search.whiten_by(whiten, levels)
            for _ in range(sweeps):
                search.sweep()
        if sweeps:
            terms = search.terms()
            design = search.design(terms, levels)
            mean = regress(whiten(design), whiten(values), terms).mean
            kept = terms.means.size + _levels(results).shape[1]
            trust, levels = allow_for_breaks(results, values - design[:, :kept] @ mean[:kept], usual_step)
    dead_times = np.array([shapes.quantiles(belief, [0.5])[0] for belief in search.beliefs.shapes])
    # The shapes were found from the results too, which counts against a fit as far as they were unexpected.
    unexpected = search.beliefs.acts @ rel_entr(search.beliefs.shapes, priors.shapes + 1e-12).sum(axis=1)
    deviance += 2 * math.log(scales.lab_unit) + 2 * float(unexpected) / len(values)
    smoothing = best_smoothing(scaled, setup.ages)
    fit = Fit(scales, terms, search.beliefs, priors.limits[terms.places], disturbance, deviance, dead_times, smoothing)
    return fit, _with_drift(design, values, terms, whiten)


def allow_for_breaks(results: Results, residuals: Floats, usual_step: float = math.inf) -> tuple[Floats, Floats]:
    """Each result's trust, and the columns of the lab's levels.

    A lone result far from its neighbours is hardly trusted. Where the residuals jump and stay, as when an instrument
    is re-ranged, the results before the jump get a level of their own. `usual_step` serves while results are few.
    """
    trust, levels, steps = results.trust.copy(), _levels(results), np.diff(residuals)
    if len(steps) < 2:
        return trust, levels
    if len(steps) >= _FEWEST_STEPS:
        # 85% of normal errors lie within 1.44 deviations. A coarse lab may mostly not move at all.
        usual_step = max(float(np.quantile(np.abs(steps), 0.85)) / 1.44, float(steps.std()) / 2, 1e-4)
    large = np.abs(steps) > _BREAK * usual_step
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
    """Keeps of the levels only the present one, and adds the last result's scatter and drift."""
    mean, covariance = regress(whiten(design), whiten(values), terms)
    estimates, their_covariance = whiten.last_state(np.column_stack([design, values]))
    to_state = np.vstack([np.eye(terms.means.size + 1, len(mean)), -estimates[:, :-1]])
    mean, covariance = to_state @ mean, to_state @ covariance @ to_state.T
    mean[-2:] += estimates[:, -1]
    covariance[-2:, -2:] += their_covariance
    return Posterior(mean, covariance)
