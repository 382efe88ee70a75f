"""Fits the response twice: freely, to see what the results say, and then held to what was stated, to advise by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Example, Floats
from tagcast.models.response.delays import (
    DELAY_PENALTY,
    DELAYS,
    NEAR,
    delay_kernels,
    present_weights,
    reading_noise,
)
from tagcast.models.response.evidence import TOLERATED_DELAYS, GainEvidence, Lever, weigh_gain
from tagcast.models.response.filters import BLENDS, Mask, biases, filled, robust_spread, spliced, surprises
from tagcast.models.response.regression import Prior, RegressionSolution, SurpriseRegression

FEWEST = 8  # results, before there is a model
_OWN_DELAY_PENALTY = 12  # in -2 log likelihood, for the best of some sixty delays
_STRONGEST = 8  # inputs that are examined one by one; each costs a fit
_MOST_RIVALS, _RESULTS_PER_RIVAL = 12, 5  # inputs that are fitted anew for each gain that is weighed
_FREE_WIDTH = 10  # a free gain's prior is this many times wider than the stated gain, or than an input's prior
_COPY_CORRELATION = 0.8
_LEFT_BY_A_COPY = 0.75  # of a lever's gain, at least
_LEAP = 4  # times the 90th percentile of an input's steps between results: 6.6 standard deviations
_BREAK = 5  # standard deviations of a step in the residuals
MISTIMED_BY = 3  # results by which a move may show early or late, as dead times are rough and ticks are coarse
_BELIEVED_SPANS = 2  # how far beyond its learned range an input is believed


@dataclass(frozen=True)
class ResponseFit:
    """The fitted response. Arrays have a row per input."""

    slopes: Floats  # a lever's lies inside its stated range
    past: Floats  # weights on a profile's columns: what a sample taken now was made from
    present: Floats  # and what material dosed now is made from
    usual: Floats
    low: Floats  # no input is believed beyond these
    high: Floats
    dead_times: Floats
    blend: Floats  # a row of BLENDS
    error: float  # in forecasting a result from one dead time before its sample
    jitter: float  # of the quality being dosed, from noise in the readings alone
    free: RegressionSolution  # with no regard for the stated gains
    wander: float
    evidence: tuple[GainEvidence, ...]  # by lever


def fit_response(examples: Sequence[Example], levers: Sequence[Lever], lags: NDArray[np.int64]) -> ResponseFit:
    """The examples are in order of sample time."""
    profiles, values = np.array([each.profile for each in examples]), np.array([each.value for each in examples])
    every, columns = np.arange(profiles.shape[1]), [lever.column for lever in levers]
    stated = np.full(len(every), float(levers[0].dead_time))
    stated[columns] = [lever.dead_time for lever in levers]
    known = np.isfinite(profiles).all(axis=2, keepdims=True)
    usual = np.where(known, profiles, 0).mean(axis=2).sum(axis=0) / np.maximum(known.sum(axis=0)[:, 0], 1)
    profiles = filled(profiles - usual[:, None], np.zeros(profiles.shape[1:]))
    kernels = delay_kernels(stated, lags)
    delayed = np.ascontiguousarray((kernels @ profiles.transpose(1, 2, 0)).transpose(2, 1, 0))  # result, delay, input

    search = _Search(values, delayed, levers, usable=delayed[:, 0].std(axis=0) > 1e-9 * abs(usual))
    free, wander = search.regression.settle(search.inputs, 4), search.regression.wander
    evidence = tuple(search.weigh(lever, free) for lever in levers)
    search.keep_levers_near()
    slopes = search.held_slopes()

    dead_times = stated * DELAYS[search.delays, 0]
    residuals = search.values - search.inputs @ slopes
    blend, error = _choose_blend(examples, residuals, dead_times[columns[0]])
    present = present_weights(profiles, lags, stated.max(), dead_times - dead_times[columns[0]])
    present[columns] = np.eye(1, profiles.shape[2])  # a setpoint counts as it stands
    jitter = reading_noise(profiles, lags, present * slopes[:, None])
    low, high = usual + np.quantile(profiles[:, :, 0], [0.01, 0.99], axis=0)
    low, high = low - _BELIEVED_SPANS * (high - low), high + _BELIEVED_SPANS * (high - low)
    low[columns], high[columns] = -np.inf, np.inf
    past = kernels[every, search.delays]
    return ResponseFit(
        slopes, past, present, usual, low, high, dead_times, blend, error, jitter, free, wander, evidence
    )


def leaps(steps: Floats, usual_steps: Floats) -> Mask:
    """Which steps of the inputs, from one result to the next, are far beyond their habit."""
    return np.asarray(abs(steps) > _LEAP * np.quantile(abs(usual_steps), 0.9, axis=0))


class _Search:
    """Finds, with free gains, which steps between results to trust, which inputs to use, and the delay of each."""

    regression: SurpriseRegression

    def __init__(self, values: Floats, delayed: Floats, levers: Sequence[Lever], usable: Mask) -> None:
        self.values, self._delayed, self._usable = values - values.mean(), delayed, usable
        self._levers, self._columns = levers, [lever.column for lever in levers]
        self._low, self._high = np.array([lever.gain for lever in levers]).T
        self._least_noise = max(1e-9 * float(abs(values).max()), 1e-30)
        changes = abs(np.diff(values))
        self._resolution = float(changes[changes > 0].min(initial=np.inf))
        self.delays = np.zeros(delayed.shape[2], np.intp)
        steps = np.diff(delayed[:, 0, self._columns], axis=0)
        big_moves = leaps(steps, steps).any(axis=1)
        answers = np.convolve(big_moves, np.ones(2 * MISTIMED_BY + 1))[MISTIMED_BY:-MISTIMED_BY]
        self._near_moves = answers > 0  # a leap of the lab there is what the move did
        self._splice(self._sound_steps())
        self._find_delays()
        for lever in levers:
            self._leave_out_copies(lever)
            self._leave_out_carriers(lever)
        slopes = self.regression.settle(self.inputs, 2).slopes
        self._splice(self._near_moves | ~self._is_break(np.diff(self.values - self.inputs @ slopes)))
        self.regression = self._regression(self.inputs, free=True)
        self.regression.choose_wander(self.inputs)

    @property
    def inputs(self) -> Floats:
        """Each input under its delay."""
        return self._delayed[:, self.delays, np.arange(len(self.delays))]

    def weigh(self, lever: Lever, free: RegressionSolution) -> GainEvidence:
        """The evidence on one lever, under the delays that could speak best for its statement and against it."""
        if not self._usable[lever.column]:
            return GainEvidence()
        inputs, regression = self.inputs, self.regression
        effects = abs(free.slopes) * inputs.std(axis=0)
        effects[self._columns], effects[lever.column] = np.inf, 0
        rivals = np.argsort(-effects, kind="stable")[: min(_MOST_RIVALS, len(inputs) // _RESULTS_PER_RIVAL)]
        rivals = rivals[effects[rivals] > 0]
        fixed = free.slopes.copy()
        fixed[[*rivals, lever.column]] = 0
        scores = self._scan(lever.column, regression) + DELAY_PENALTY
        tried = dict.fromkeys([0, int(np.where(TOLERATED_DELAYS, scores, np.inf).argmin()), int(scores.argmin())])
        moved = {delay: self._delayed[:, delay, lever.column] for delay in tried}
        others = inputs[:, rivals] * regression.prior.widths[rivals] / regression.noise
        return weigh_gain(lever, moved, others, self.values - inputs @ fixed, regression.noise)

    def keep_levers_near(self) -> None:
        for column in self._columns:
            if not NEAR[self.delays[column]]:
                scores = self._scan(column, self.regression) + DELAY_PENALTY
                self.delays[column] = np.where(NEAR, scores, np.inf).argmin()

    def held_slopes(self) -> Floats:
        """A gain outside its stated range is pinned at the edge, and the rest is fitted around it."""
        inputs, columns = self.inputs, np.array(self._columns)
        regression = self._regression(inputs, free=False)
        regression.wander = self.regression.wander
        middle, widths = (part.copy() for part in regression.narrowed(inputs, 4))
        _, slopes, errors, _ = regression.solve(inputs, Prior(middle, widths))
        idle = abs(slopes) < errors  # with no slope at all, such an input can fail without harm
        idle[columns] = False
        widths[idle] = 0
        for _ in range(len(columns) + 1):
            slopes = regression.solve(inputs, Prior(middle, widths)).slopes
            held = slopes[columns].clip(self._low, self._high)
            if not (outside := held != slopes[columns]).any():
                break
            middle[columns[outside]], widths[columns[outside]] = held[outside], 0
        return slopes

    def _regression(self, inputs: Floats, free: bool) -> SurpriseRegression:
        """An input starts from no effect, and may be worth about twice the noise."""
        noise, spreads = max(float(np.diff(self.values).std()) / 2, self._least_noise), inputs.std(axis=0)
        middle, columns = np.zeros(len(spreads)), self._columns
        widths = np.divide(2 * noise, spreads, out=np.zeros(len(spreads)), where=self._usable & (spreads > 0))
        middle[columns] = (self._low + self._high) / 2
        wide = _FREE_WIDTH * np.maximum(widths[columns], abs(middle[columns]))
        widths[columns] = wide if free else (self._high - self._low) / 3
        return SurpriseRegression(self.values, Prior(middle, widths), noise, columns)

    def _sound_steps(self) -> Mask:
        """Leaves out a leap of the lab that no input made, and the leaps of an input that the lab did not follow.

        One re-ranged transmitter would otherwise outweigh all that the input has shown before.
        """
        steps = np.diff(self._delayed, axis=0)
        leapt = leaps(steps, steps[:, 0])
        suspect = leapt[:, 0].copy()
        suspect[:, self._columns] = False
        calm = spliced(self.inputs, ~suspect)
        effects = steps[:, 0] * self._regression(calm, free=True).settle(calm, 2).slopes
        misses = np.diff(self.values) - effects.sum(axis=1)
        broken = self._is_break(misses)
        misleading = (suspect & broken[:, None] & (abs(effects) > abs(misses)[:, None] / 2)).any(axis=0)
        caused = self._near_moves | leapt.any(axis=(1, 2))
        return np.asarray((caused | ~broken) & ~leapt[:, :, misleading].any(axis=(1, 2)))

    def _is_break(self, misses: Floats) -> Mask:
        return abs(misses) > max(_BREAK * robust_spread(misses), 2 * self._resolution)

    def _splice(self, kept: Mask) -> None:
        self.values, self._delayed = spliced(self.values, kept), spliced(self._delayed, kept)

    def _find_delays(self) -> None:
        """One delay for all; then an input that is measured elsewhere along the line gets its own, if that is clear."""
        self.delays[:] = 0
        self.regression = regression = self._regression(self.inputs, free=True)
        regression.settle(self.inputs, 2)
        regression.choose_wander(self.inputs)
        scores = [regression.solve(self._delayed[:, delay]).score for delay in range(len(DELAYS))]
        self.delays[:] = np.argmin(scores + DELAY_PENALTY)
        regression.choose_wander(self.inputs)
        best = regression.solve(self.inputs)
        for column in np.argsort(-abs(best.slopes) * self.inputs.std(axis=0), kind="stable")[:_STRONGEST]:
            before, self.delays[column] = self.delays[column], self._scan(column, regression, best).argmin()
            if (found := regression.solve(self.inputs)).score < best.score - _OWN_DELAY_PENALTY:
                best = found
            else:
                self.delays[column] = before

    def _scan(self, column: int, regression: SurpriseRegression, fitted: RegressionSolution | None = None) -> Floats:
        """By delay of one input, -2 log likelihood with the other slopes as they are."""
        inputs = self.inputs
        slopes = (fitted or regression.solve(inputs)).slopes
        rest = self.values - inputs @ slopes + inputs[:, column] * slopes[column]
        table = surprises(np.column_stack([self._delayed[:, :, column], rest]), regression.wander)
        sums = (table**2).sum(axis=0)
        left = sums[-1] - (table[:, -1] @ table[:, :-1]) ** 2 / np.maximum(sums[:-1], 1e-300)
        return np.asarray(len(table) * np.log(np.maximum(left, self._least_noise**2)))

    def _leave_out_copies(self, lever: Lever) -> None:
        """Drops an input that goes along with a lever, such as its flow, and would take the credit for its moves.

        A disturbance that the lever is moved to offset goes along with it too, but cancels its effect, and stays.
        """
        table = surprises(self._delayed[:, 0], self.regression.wander)
        sums, column = np.maximum((table**2).sum(axis=0), 1e-150), lever.column
        shared = table[:, column] @ table
        _, slopes, errors, _ = self.regression.settle(self.inputs, 2)
        together = abs(slopes[column] + slopes * shared / sums[column])  # the lever's gain with each input in tow
        copies = shared**2 > _COPY_CORRELATION**2 * sums * sums[column]
        copies &= together > max(abs(lever.tolerated[0]), _LEFT_BY_A_COPY * (abs(slopes[column]) - 2 * errors[column]))
        copies[self._columns] = False
        if (copies & self._usable).any():
            self._usable = self._usable & ~copies
            self._find_delays()

    def _leave_out_carriers(self, lever: Lever) -> None:
        """Drops the inputs through which a lever acts, such as a temperature. Its gain shows only without them."""
        everything, weakest = self._usable, lever.tolerated[0]
        fitted = self.regression.settle(self.inputs, 2)
        effects = abs(fitted.slopes) * self.inputs.std(axis=0) * (abs(fitted.slopes) > fitted.errors)
        effects[self._columns] = 0
        suspects = [int(column) for column in np.argsort(-effects, kind="stable")[:_STRONGEST] if effects[column]]

        def clear(free: RegressionSolution) -> bool:
            return bool(free.slopes[lever.column] / weakest - 2 * free.errors[lever.column] / abs(weakest) > 1)

        def shows_without(columns: Sequence[int]) -> bool:
            self._usable = everything & ~np.isin(np.arange(len(everything)), columns)
            if not clear(self._regression(self._delayed[:, 0], free=True).settle(self._delayed[:, 0], 2)):
                return False  # this quick fit flatters a lever, so there is no need for the slow one
            self._find_delays()
            evidence = self.weigh(lever, self.regression.settle(self.inputs, 2))
            return min(evidence.low / weakest, evidence.high / weakest) > 1

        if clear(fitted) or not suspects or not everything[lever.column]:
            return
        runs = (suspects[: last + 1] for last in range(len(suspects)))
        carriers = next((run for run in runs if shows_without(run)), [])
        for column in carriers[:-1]:
            if shows_without(fewer := [each for each in carriers if each != column]):
                carriers = fewer
        self._usable = everything & ~np.isin(np.arange(len(everything)), carriers)
        self._find_delays()


def _choose_blend(examples: Sequence[Example], residuals: Floats, dead_time: float) -> tuple[Floats, float]:
    """The filter that best foretold each residual from those known when its material was dosed, and its error."""
    sampled = np.array([each.sampled for each in examples])
    known = np.maximum.accumulate([each.known for each in examples])
    newest = np.minimum(known.searchsorted(sampled - dead_time, "right"), np.arange(len(sampled))) - 1
    if (newest >= 0).sum() < FEWEST:
        return BLENDS[0], float(residuals.std())
    misses = residuals[newest >= 0] - biases(residuals, BLENDS)[:, newest[newest >= 0]]
    errors = np.sqrt((misses**2).mean(axis=1))
    return BLENDS[errors.argmin()], float(errors.min())
