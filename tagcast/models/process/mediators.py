"""A setpoint may act through a measured input, as fuel does through a temperature. That input then takes its credit.

What a move does shows only without such an input. So where a setpoint falls short of its stated gain, the inputs that
follow it are left out, if the results then bear the statement out.
"""

import math
from dataclasses import replace

import numpy as np

from tagcast.models.arrays import Scale
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.fit import Fit, fit_process
from tagcast.models.process.search import Posterior
from tagcast.models.process.terms import GAIN

_FEWEST = 16  # results
_FOLLOWS = 0.4  # the correlation with a setpoint, from which an input may be passing on its effect
_CLEAR = 2.0  # standard deviations
_WEAKEST = 0.5  # of the weak end of a stated gain: the least that bears the statement out


def fit_without_mediators(results: Results, setup: Setup) -> tuple[Fit, Posterior]:
    """As `fit_process`."""
    results = results.in_order()
    fit, posterior = fit_process(results, setup)
    for setpoint in setup.known if len(results.values) >= _FEWEST else ():
        mediators = _followers(fit, results, setup, setpoint) if _share_of_stated(fit, setup, setpoint, 0) < 1 else []
        if not mediators:
            continue
        fewer = replace(results, usable=results.usable & ~np.isin(np.arange(len(results.usable)), mediators))
        # The results alone must show the gain. With the statement as its prior, any setpoint would seem to have it.
        unstated = {**setup.known, setpoint: replace(setup.known[setpoint], sign=None, gain=None)}
        free, _ = fit_process(fewer, replace(setup, known=unstated))
        if _share_of_stated(free, setup, setpoint, _CLEAR) > _WEAKEST:
            without, its_posterior = fit_process(fewer, setup)
            named = (*fit.mediators, *((index, setpoint) for index in mediators))
            results, fit, posterior = fewer, replace(without, mediators=named), its_posterior
    return fit, posterior


def _share_of_stated(fit: Fit, setup: Setup, setpoint: int, deviations: float) -> float:
    """A gain, less so many standard deviations, over the weakest that was stated. NaN if there is no such end."""
    effect, scales, beliefs = setup.known[setpoint], fit.scales, fit.beliefs
    low, high = effect.gain_range
    if effect.firm or low <= 0 <= high or setpoint not in scales.inputs:
        return math.nan
    place = int(scales.inputs.searchsorted(setpoint))
    unit = setup.per_lab_unit(scales.lab_centre) * scales.deviation[place] / scales.lab_unit
    weakest = min(low, high, key=abs) * unit
    margin = deviations * math.sqrt(beliefs.variances[place]) / abs(weakest)
    return float(beliefs.acts[place] * beliefs.gains[place] / weakest - margin)


def _followers(fit: Fit, results: Results, setup: Setup, setpoint: int) -> list[int]:
    """The inputs that act, and that move with the setpoint at some lag. Those of which something is stated stay."""
    scales, terms = fit.scales, fit.terms
    whiten = results.whitener(fit.disturbance, scales.gap, results.trust)
    acting = terms.columns(scales.scaled(results.profiles))[:, :, GAIN]
    moves = results.profiles[:, setpoint]
    signals, moves = (Scale.of(each).apply(each) for each in (whiten(acting), whiten(moves - moves.mean())))
    likeness = np.abs(signals.T @ moves).max(axis=1) / len(moves)
    follows = (likeness > _FOLLOWS) & (fit.beliefs.acts[terms.places] > 0.5)
    return [index for index in scales.inputs[terms.places[follows]].tolist() if index not in setup.known]
