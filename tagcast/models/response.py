"""How quality responds to what is dosed: the advice's own small model.

A lab result is a linear function of the inputs about one dead time before its sample, plus a wandering bias.
The fit is made on what a filter of that bias leaves unexplained. An operator's reaction to earlier results says
nothing about that part, so a history in closed loop does not turn the gain round.
"""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import ndtr

from tagcast.models.base import Example, Floats

FEWEST = 8  # results, before there is a model
_WINDOW = 600  # results that a fit sees
_RECENT = 100  # results that the bias sees
_REFIT_EVERY = 16  # results, on average; more often while there are few

# The delays that are tried: a multiple of the stated dead time, and how widely it is spread (a log-normal's sigma).
_DELAYS = np.array(list(product((1, 0.87, 1.15, 0.75, 1.32, 0.62, 1.55, 0.5, 1.85), (0.25, 0.1, 0.55))))
_DELAY_PENALTY = (np.log(_DELAYS[:, 0]) / 0.35) ** 2  # this and the next are in units of -2 log likelihood
_OWN_DELAY_PENALTY = 12
_WANDER = (0.3, 0.05, 0.15, 0.5, 0.75, 1.0)  # the share of a surprise that stays in the bias
# The bias is a blend of a quick and a slow average, so that no offset lasts: the quick one's rate, and its share.
_BLENDS = np.array(list(product((0.2, 0.35, 0.5, 0.7, 0.9), (0.4, 0.7, 1.0))))
_SLOW = 0.08
_SMOOTHING = np.array([0.04, 0.08, 0.16, 0.3])  # of the present inputs, in dead times


class Lever(NamedTuple):
    """An input that can be moved."""

    column: int
    gain: tuple[float, float]
    dead_time: int


@dataclass(frozen=True)
class Fit:
    """Arrays have a row per input."""

    slopes: Floats
    past: Floats  # weights on a profile's columns: what a sample taken now was made from
    present: Floats  # and what material dosed now is made from
    usual: Floats
    low: Floats  # no input is believed beyond these
    high: Floats
    dead_times: Floats
    blend: Floats  # a row of _BLENDS
    error: float  # in forecasting a result from one dead time before its sample
    jitter: float  # of `dosed`, from noise in the readings alone


class Response:
    """All it knows follows from the newest examples, so learning them one by one or all at once is the same.

    >>> response = Response([Lever(column=0, gain=(0.1, 0.4), dead_time=0)], lags=np.array([0, 1]))
    >>> for time, lime in enumerate([9.0, 9.4, 9.1, 9.8, 9.3, 9.9, 9.2, 9.6, 9.0, 9.5]):
    ...     response.learn(Example(time, time, time, 0.2 * lime, np.array([[lime]]), np.nan, {}))
    >>> fit = response.fit()
    >>> fit.slopes.round(2), response.dosed(np.array([[[10.0]]]), np.array([[10.0]])).round(2)
    (array([0.2]), array([2.]))
    """

    def __init__(self, levers: Sequence[Lever], lags: NDArray[np.int64]) -> None:
        self._levers, self._lags = levers, lags
        self._columns = [lever.column for lever in levers]
        self._examples: deque[Example] = deque(maxlen=_WINDOW + _RECENT)
        self._resets: list[int] = []
        self._since_fit = 0
        self._fit: Fit | None = None
        self._level: tuple[float, Floats] | None = None

    def learn(self, example: Example) -> None:
        if not np.isfinite(example.profile[self._columns]).all():
            return
        self._examples.append(example)
        self._since_fit, self._level = self._since_fit + 1, None
        # Drawn from the sample time, not counted, so that a rebuild refits at the same results.
        every = min(max(len(self._examples) // 12, 1), _REFIT_EVERY)
        if zlib.crc32(str(example.sampled).encode()) % every == 0 or self._since_fit >= _RECENT:
            self._since_fit, self._fit = 0, None

    def reset_bias(self, time: int) -> None:
        """The first result sampled from `time` on starts the bias afresh."""
        self._resets.append(time)
        self._level = None

    def fit(self) -> Fit | None:
        if self._fit is None and len(self._examples) >= FEWEST:
            examples = list(self._examples)[: len(self._examples) - self._since_fit][-_WINDOW:]
            self._fit = _fit(_in_order(examples), self._levers, self._lags)
        return self._fit

    def dosed(self, profiles: Floats, setpoints: Floats) -> Floats:
        """The quality that material dosed now will have. `setpoints` has a column per lever."""
        fit = self.fit()
        assert fit is not None, "too few results"
        bias, last_seen = self._level = self._level or self._find_level(fit)
        inputs = np.einsum("rik,ik->ri", profiles, fit.present)
        inputs = np.where(np.isfinite(inputs), inputs, last_seen).clip(fit.low, fit.high)
        inputs[:, self._columns] = setpoints
        return np.asarray(bias + ((inputs - fit.usual) * fit.slopes).sum(axis=1))

    def _find_level(self, fit: Fit) -> tuple[float, Floats]:
        """The bias, and the inputs of the last sample, which stand in for those that are lost."""
        examples = _in_order(list(self._examples)[-_RECENT:])
        reset = max((time for time in self._resets if time <= examples[-1].sampled), default=examples[0].sampled)
        examples = [each for each in examples if each.sampled >= reset]
        inputs = np.einsum("rik,ik->ri", np.array([each.profile for each in examples]), fit.past)
        inputs = _filled(inputs, fit.usual).clip(fit.low, fit.high)
        residuals = np.array([each.value for each in examples]) - (inputs - fit.usual) @ fit.slopes
        return float(_biases(_tamed(residuals, fit.error), fit.blend[None])[0, -1]), inputs[-1]


class _Regression:
    """Ridge on the surprises. A lever's prior is its stated range; the other inputs start from no effect."""

    def __init__(self, values: Floats, spreads: Floats, levers: Sequence[Lever]) -> None:
        self.values = values - values.mean()
        self._columns = [lever.column for lever in levers]
        self._low, self._high = np.array([lever.gain for lever in levers]).T
        self._middle = np.zeros(len(spreads))
        self._middle[self._columns] = (self._low + self._high) / 2
        self.noise = max(float(np.diff(values).std()) / 2, 1e-9 * float(abs(values).max()), 1e-30)
        self._floor = self.noise / 100
        # A spread of zero is an input that never moved: it gets no slope.
        self.widths = np.divide(2 * self.noise, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
        self.widths[self._columns] = (self._high - self._low) / 3

    def solve(self, inputs: Floats, wander: float, widths: Floats | None = None) -> tuple[float, Floats, Floats, float]:
        """-2 log evidence, the slopes, how far the data decides each (0 to 1), and the size of the surprises."""
        scales, count = (self.widths if widths is None else widths) / self.noise, len(inputs) - 1
        table = _surprises(np.column_stack([inputs * scales, self.values - inputs @ self._middle]), wander)
        gram = table.T @ table
        precision = gram[:-1, :-1] + np.eye(len(scales))
        covariance = np.linalg.inv(precision)
        weights = covariance @ gram[:-1, -1]
        squares = max(float(gram[-1, -1] - weights @ gram[:-1, -1]), count * self._floor**2)
        score = count * np.log(squares) + np.linalg.slogdet(precision)[1]
        return float(score), self._middle + weights * scales, 1 - covariance.diagonal(), (squares / count) ** 0.5

    def settle(self, inputs: Floats, wander: float, rounds: int) -> Floats:
        """The slopes. Each round narrows the prior of the inputs that show no effect."""
        widths = self.widths.copy()
        for _ in range(rounds):
            _, slopes, decided, self.noise = self.solve(inputs, wander, widths)
            # The mean of the slope's square, less a share for chance.
            found = np.sqrt(slopes**2 + widths**2 * (1 - decided).clip(0) / 2)
            found[self._columns] = widths[self._columns]
            widths = found
        slopes = self.solve(inputs, wander, widths)[1]
        middle = self._middle.copy()
        for _ in self._columns:  # a gain outside its range is pinned at the edge, and the rest is fitted around it
            gains = slopes[self._columns]
            if not (outside := (gains < self._low) | (gains > self._high)).any():
                break
            pinned = np.array(self._columns)[outside]
            self._middle[pinned], widths[pinned] = gains.clip(self._low, self._high)[outside], 0
            slopes = self.solve(inputs, wander, widths)[1]
        self._middle = middle
        slopes[self._columns] = slopes[self._columns].clip(self._low, self._high)
        return slopes


def _fit(examples: Sequence[Example], levers: Sequence[Lever], lags: NDArray[np.int64]) -> Fit:
    profiles, values = np.array([each.profile for each in examples]), np.array([each.value for each in examples])
    every, columns = np.arange(profiles.shape[1]), [lever.column for lever in levers]
    stated = np.full(len(every), float(levers[0].dead_time))
    stated[columns] = [lever.dead_time for lever in levers]
    known = np.isfinite(profiles).all(axis=2, keepdims=True)
    usual = np.where(known, profiles, 0).mean(axis=2).sum(axis=0) / np.maximum(known.sum(axis=0)[:, 0], 1)
    profiles = _filled(profiles - usual[:, None], np.zeros(profiles.shape[1:]))
    kernels = _kernels(stated, lags)
    delayed = np.ascontiguousarray((kernels @ profiles.transpose(1, 2, 0)).transpose(1, 2, 0))  # delay, result, input
    spreads = delayed[0].std(axis=0)
    spreads[spreads <= 1e-9 * abs(usual)] = 0

    regression = _Regression(values, spreads, levers)
    residuals = regression.values - delayed[0] @ regression.settle(delayed[0], _WANDER[0], 2)
    regression.values += _tamed(residuals, _spread(np.diff(residuals))) - residuals
    regression.settle(delayed[0], _WANDER[0], 1)
    wander = min(_WANDER, key=lambda share: regression.solve(delayed[0], share)[0])
    delay = int(np.argmin([regression.solve(inputs, wander)[0] for inputs in delayed] + _DELAY_PENALTY))
    wander = min(_WANDER, key=lambda share: regression.solve(delayed[delay], share)[0])
    delays = _own_delays(regression, delayed, delay, wander)
    inputs = delayed[delays, :, every].T
    slopes = regression.settle(inputs, wander, 4)

    dead_times = stated * _DELAYS[delays, 0]
    blend, error = _choose_blend(examples, regression.values - inputs @ slopes, dead_times[columns[0]])
    present = _present(profiles, lags, stated.max(), dead_times - dead_times[columns[0]])
    present[columns] = np.eye(1, profiles.shape[2])  # a setpoint counts as it stands
    jitter = _jitter(profiles, lags, present * slopes[:, None])
    low, high = np.quantile(profiles[:, :, 0], [0.01, 0.99], axis=0)
    low, high = usual + low - 2 * (high - low), usual + high + 2 * (high - low)
    low[columns], high[columns] = -np.inf, np.inf
    return Fit(slopes, kernels[every, delays], present, usual, low, high, dead_times, blend, error, jitter)


def _own_delays(regression: _Regression, delayed: Floats, common: int, wander: float) -> NDArray[np.intp]:
    """An input that is measured elsewhere along the line gets its own delay, where the evidence is clear."""
    delays, inputs = np.full(delayed.shape[2], common), delayed[common].copy()
    score, slopes, _, _ = regression.solve(inputs, wander)
    for column in np.argsort(-abs(slopes) * inputs.std(axis=0), kind="stable")[:8]:
        rest = regression.values - inputs @ slopes + inputs[:, column] * slopes[column]
        table = _surprises(np.column_stack([delayed[:, :, column].T, rest]), wander)
        explained = (table[:, -1] @ table[:, :-1]) ** 2 / np.maximum((table[:, :-1] ** 2).sum(axis=0), 1e-300)
        trial, best = inputs.copy(), int(explained.argmax())
        trial[:, column] = delayed[best, :, column]
        if (found := regression.solve(trial, wander))[0] < score - _OWN_DELAY_PENALTY:
            delays[column], inputs, (score, slopes, _, _) = best, trial, found
    return delays


def _choose_blend(examples: Sequence[Example], residuals: Floats, dead_time: float) -> tuple[Floats, float]:
    """The filter that best foretold each residual from those known when its material was dosed, and its error."""
    sampled = np.array([each.sampled for each in examples])
    known = np.maximum.accumulate([each.known for each in examples])
    newest = np.minimum(known.searchsorted(sampled - dead_time, "right"), np.arange(len(sampled))) - 1
    if (newest >= 0).sum() < FEWEST:
        return _BLENDS[0], float(residuals.std())
    misses = residuals[newest >= 0] - _biases(residuals, _BLENDS)[:, newest[newest >= 0]]
    errors = np.sqrt((misses**2).mean(axis=1))
    return _BLENDS[errors.argmin()], float(errors.min())


def _ages(lags: NDArray[np.int64]) -> Floats:
    """Where one column of a profile ends and the next begins."""
    return np.asarray(lags[1:-1] - lags[1] / 2)


def _kernels(dead_times: Floats, lags: NDArray[np.int64]) -> Floats:
    """By input and delay, the share of a sample that was dosed in each column of a profile."""
    middles = np.maximum(dead_times, 1e-3)[:, None, None] * _DELAYS[:, :1]
    older: Floats = ndtr(np.log(_ages(lags) / middles) / _DELAYS[:, 1:])
    return np.diff(older, prepend=0, append=1)


def _present(profiles: Floats, lags: NDArray[np.int64], dead_time: float, leads: Floats) -> Floats:
    """Each input is smoothed as much as best foretells its next value. One measured upstream is read that far back."""
    if profiles.shape[2] < 3:
        return np.eye(1, profiles.shape[2]).repeat(len(leads), axis=0)

    def averages(start: Floats | float, spans: Floats) -> Floats:
        older: Floats = 1 - np.exp(-(_ages(lags) - start).clip(0) / spans[:, None])
        return np.diff(older, prepend=0, append=1)

    spans = _SMOOTHING * max(dead_time, lags[1])
    misses = profiles[:, :, :1] - profiles @ averages(lags[1] / 2, spans).T
    spans = spans[abs(misses).mean(axis=0).argmin(axis=1)]
    return averages((leads - spans).clip(0)[:, None], spans)


def _jitter(profiles: Floats, lags: NDArray[np.int64], weights: Floats) -> float:
    """The noise in a weighted sum of a profile. Noise is that part of a change which the next reading takes back."""
    if profiles.shape[2] < 3:
        return 0.0
    changes = np.diff(profiles[:, :, :3])
    noise = (-changes[:, :, 0] * changes[:, :, 1]).mean(axis=0).clip(0)
    return float(np.sqrt(noise @ (weights**2 * lags[1] / np.diff(lags)).sum(axis=1)))


def _surprises(table: Floats, wander: float) -> Floats:
    """Each column less its own running average, with the unknown start of that average taken out."""
    table = _fading_sums(np.diff(table, axis=0, prepend=0), wander)
    start = (1 - wander) ** np.arange(min(len(table), 200))
    table[: len(start)] -= np.outer(start, start @ table[: len(start)] / (start @ start))
    return table


def _biases(residuals: Floats, blends: Floats) -> Floats:
    """By blend, the bias after each residual."""
    both = np.column_stack([residuals, np.ones(len(residuals))])
    means = {rate: np.divide(*_fading_sums(both, rate).T) for rate in {_SLOW, *blends[:, 0]}}
    return np.array([share * means[rate] + (1 - share) * means[_SLOW] for rate, share in blends])


def _fading_sums(table: Floats, rate: float) -> Floats:
    """Running sums that lose `rate` at each row. scipy.signal's filter would add a second to every start."""
    band = np.array([[1.0], [rate - 1]]).repeat(len(table), axis=1)
    sums: Floats = lapack.dtbtrs(band, table, uplo="L", diag="U")[0]
    return sums


def _tamed(residuals: Floats, spread: float) -> Floats:
    """One wild result counts for little. A shift counts in full once two results have shown it."""
    padded = np.concatenate([np.full(3, np.median(residuals[:3])), residuals])
    before = np.sort([padded[:-3], padded[1:-2], padded[2:-1]], axis=0)[1]
    return np.asarray(residuals.clip(before - 4 * spread, before + 4 * spread))


def _spread(errors: Floats) -> float:
    """A standard deviation that outliers do not sway."""
    return float(np.quantile(abs(errors), 0.85)) / 1.44


def _filled(table: Floats, first: Floats) -> Floats:
    """A gap takes the value from the row before."""
    if (known := np.isfinite(table)).all():
        return table
    rows = np.arange(1, len(table) + 1).reshape(-1, *[1] * (table.ndim - 1))
    return np.take_along_axis(np.concatenate([first[None], table]), np.maximum.accumulate(known * rows), axis=0)


def _in_order(examples: Sequence[Example]) -> list[Example]:
    return sorted(examples, key=lambda example: example.sampled)
