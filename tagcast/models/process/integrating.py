"""A plant that integrates, such as a tank: its inputs set the rate at which the quality changes.

It is the same model, fitted to the change between results and to the inputs' means over that time.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.fit import fit_process
from tagcast.models.process.model import ERROR, ProcessModel

_FEWEST = 16  # results
_WANDERS, _LINGERS = 0.5, 4.0  # the strength and duration of the drift that a tank leaves to a self-regulating model
_CLEARLY, _CLEARLY_EACH = 2.0, 0.01  # the deviance that integrating must save: in all, plus so much for each result
_TRIED_INPUTS = 5  # with which it is tried, as most plants do not integrate and a fit's cost grows with its inputs
_ACTS = 0.95  # the probability that some input must reach
_LONGEST = 2.0  # times a profile's reach: the time over which the inputs are integrated, at most
_UNSEEN_TRUST = 1e-4  # of a change over more than that


def as_integrating(model: ProcessModel, results: Results, setup: Setup) -> "IntegratingModel | None":
    """One that integrates, if the results clearly prefer that to the self-regulating `model`."""
    stated = any(setup.known[index].gain for index in setup.firm_inputs)  # a lasting change
    possible = len(setup.ages) > 2 and not setup.is_log and not stated and len(np.unique(results.times)) > _FEWEST
    # Feedback can hide the wandering, so a model that advice steers by always gets the second fit.
    wanders = model.fit.disturbance.strength > _WANDERS and model.fit.disturbance.duration > _LINGERS
    is_steered = len(setup.known) > len(setup.firm_inputs) and not setup.ages[0]  # not one that looks ahead
    if not possible or not (wanders or is_steered):
        return None
    likeliest = model.fit.scales.inputs[np.argsort(-model.fit.beliefs.acts, kind="stable")[:_TRIED_INPUTS]]
    tried = replace(
        results, usable=results.usable & np.isin(np.arange(len(results.usable)), [*likeliest, *setup.known])
    )
    other = IntegratingModel(tried, setup)
    to_beat = other.deviance + _CLEARLY / len(results.values) + _CLEARLY_EACH
    if model.fit.deviance < to_beat or not (other.fit.beliefs.acts > _ACTS).any():
        return None
    # Rates also suit a lab that is merely smooth. So inputs that do not integrate get the same chance.
    rates, ordered = other.as_fitted(tried), _distinct(tried)
    assert rates.spans is not None
    changes = np.diff(ordered.profiles, axis=0) / rates.spans[:, None, None]
    plain, _ = fit_process(replace(rates, profiles=changes), Setup(setup.ages))
    if plain.deviance - other.fit.deviance < to_beat - other.deviance:
        return None
    return other if len(likeliest) < _TRIED_INPUTS else IntegratingModel(results, setup)


class IntegratingModel(ProcessModel):
    """Its terms and its bias give the quality's change over one usual gap between samples."""

    integrating = True

    def __init__(self, results: Results, setup: Setup) -> None:
        ordered = _distinct(results)
        self._ages, self.gap = setup.ages - setup.ages[0], float(np.median(np.diff(ordered.times)))
        self._last_value = float(ordered.values[-1])
        rates = self.as_fitted(results)
        super().__init__(rates, replace(setup, inherited=None))
        assert rates.spans is not None
        self.deviance = self.fit.deviance + 2 * float(np.log(rates.spans).mean())  # of a result, not of a rate

    def as_fitted(self, results: Results) -> Results:
        results = _distinct(results)
        elapsed = np.diff(results.times).astype(float)
        spans, profiles = elapsed / self.gap, self._means(results.profiles[1:], elapsed)
        trust = np.where(elapsed > _LONGEST * self._ages[-1], _UNSEEN_TRUST, results.trust[1:])
        return Results(results.times[1:], profiles, np.diff(results.values) / spans, trust, results.usable, spans=spans)

    @property
    def newest_level(self) -> float:
        """The quality at the newest sample."""
        return self._last_value - float(self.state[ERROR]) * self.fit.scales.lab_unit

    def learn(self, time: float, profile: Floats, value: float, trust: float = 1.0) -> None:
        elapsed, scales = time - self.time, self.fit.scales
        if elapsed <= 0:
            return
        span, noise = elapsed / self.gap, float(self.fit.disturbance.noise(trust))
        row = self._row(self._means(profile[None], np.array([elapsed]))[0])
        row[ERROR] = -1 / span
        rate = ((value - self._last_value) / span - scales.lab_centre) / scales.lab_unit
        self._advance(time)
        self._last_value = value
        if elapsed > _LONGEST * self._ages[-1]:  # too long to tell what the inputs did, so the level starts afresh
            error, links, variance = 0.0, np.zeros(len(row)), noise
        else:
            self._update(row, rate, noise / span**2)
            # What the rate leaves unexplained is this result's own error.
            error, links = span * (rate - float(row @ self._mean)), -span * (self.covariance @ row)
            variance = -span * float(row @ links)
        self._mean[ERROR] = error
        self.covariance[ERROR] = self.covariance[:, ERROR] = links
        self.covariance[ERROR, ERROR] = variance
        self.state = self._within_limits()

    def predict(self, times: NDArray[Any], profiles: Floats) -> Floats:
        elapsed = (times - self.time).clip(1e-9, _LONGEST * self._ages[-1])
        rates = super().predict(times, self._means(profiles, elapsed))
        levels: Floats = self.newest_level + rates * elapsed / self.gap
        return levels

    def _means(self, profiles: Floats, elapsed: Floats) -> Floats:
        """The mean of each profile over the time that has elapsed. The first and last columns go on for ever."""
        ages = self._ages
        edges = np.concatenate([[-np.inf], ages[1:-1], [np.inf]])
        starts = (ages[:-1] + ages[1:] - ages[1]) / 2
        ends = starts + elapsed[:, None]
        overlaps = np.minimum(edges[1:, None], ends[:, None]) - np.maximum(edges[:-1, None], starts)
        means: Floats = profiles @ (overlaps.clip(0) / elapsed[:, None, None])
        return means


def _distinct(results: Results) -> Results:
    """In order, with one result for each time."""
    times, rows = np.unique(results.times, return_index=True)
    return Results(times, results.profiles[rows], results.values[rows], results.trust[rows], results.usable)
