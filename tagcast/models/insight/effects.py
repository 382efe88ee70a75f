"""Each input's effect on the lab, as the results show it: gain, dead time and curves, each with its 95% range.

The models' own slopes would not do. They are shrunk, and part of an input's effect reaches them through the recent
labs. So the effects come from a regression of their own, on the same results. docs/explain.md gives the method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from tagcast.models.base import Floats
from tagcast.models.insight.search import Term, TermSearch
from tagcast.models.insight.shapes import response_shapes

FEWEST_RESULTS = 20
_RARE = 0.005  # this share of an input's values, at each end, may be spikes
_SPIKE_MARGIN = 0.5  # of the range between those ends; a value further out is clipped
_SHAPE_ERROR = 0.005  # of a gain. No candidate shape is exact, however clean the data
_LEEWAY = 0.3  # the share of an effect that may well lie in the columns next to those of its shape
_ROWS_PER_RIVAL, _MOST_RIVALS = 10, 30
_CLEAR = 2.5  # standard errors, by which an effect must still stand out once its errors are taken as they come
_CLEAR_AMONG_RIVALS = 3.5  # the same, where rivals have more than doubled the error
_NAMED_RIVAL = 0.4  # of the largest rival's share in the input's movement
_EDGE_BELIEF = 0.3  # the probability of a dead time in the oldest column, from which it may as well lie beyond
_STRETCHES = 8  # of the record, whose means show how well the usual point is known
_CURVE_POINTS, _CURVE_ENDS = 15, (0.02, 0.98)


class EffectFinding(Enum):
    """How far the results show an input's effect."""

    MEASURED = auto()
    TANGLED = auto()  # it has an effect, or an input that moves with it has
    INTERACTS = auto()  # it has no effect of its own, but one that depends on another input
    BEYOND_SEARCH = auto()  # it acts at the oldest age searched, or later
    NO_EFFECT = auto()  # none that stands out from chance
    NEVER_MOVED = auto()
    TOO_FEW = auto()


@dataclass(frozen=True, slots=True)
class Estimate:
    """A number with its 95% range."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Curve:
    """Points to draw. `low` and `high` are the 95% range, and are empty where there is none."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Effect:
    """One input's effect, in the units of the input and the lab. What is not known is None."""

    finding: EffectFinding
    usual: float | None = None  # the input's mean: the operating point of the gain
    size: float = 0.0  # the deviation that it causes in the lab
    gain: Estimate | None = None
    dead_time: Estimate | None = None  # by when half of the lasting change has come through
    moves_with: tuple[int, ...] = ()
    depends_on: int | None = None
    over_time: Curve | None = None  # the lab's change after a step of one unit
    over_range: Curve | None = None  # the lab's lasting change, from the usual point to each value
    level: float | None = None  # of the lab at the usual point
    weights: tuple[float, ...] = ()  # that sum a profile to the value which is acting on the lab

    @property
    def is_real(self) -> bool:
        return self.finding not in (EffectFinding.NO_EFFECT, EffectFinding.NEVER_MOVED, EffectFinding.TOO_FEW)


def estimate_effects(
    profiles: Floats,
    values: Floats,
    times: NDArray[np.int64],
    ages: NDArray[np.int64],
    to_lab: Callable[[Floats], Floats] = np.asarray,
) -> tuple[Effect, ...]:
    """An effect per input. `ages` are the edges of the profiles' columns. `to_lab` turns `values` into lab units.

    >>> random = np.random.default_rng(0)
    >>> profiles = random.normal(size=(200, 2, 1))
    >>> values = 3 * profiles[:, 0, 0] + random.normal(size=200)
    >>> useful, useless = estimate_effects(profiles, values, np.arange(200), ages=np.array([0, 1]))
    >>> useful.gain.low < 3 < useful.gain.high, useless.finding.name
    (True, 'NO_EFFECT')
    """
    if len(values) < FEWEST_RESULTS:
        return (Effect(EffectFinding.TOO_FEW),) * int(profiles.shape[1])
    order = np.argsort(times, kind="stable")
    profiles, values = _without_spikes(profiles[order]), values[order]
    usual, deviation = profiles.mean(axis=(0, 2)), profiles[:, :, 0].std(axis=0)
    moved = deviation > 1e-9 * abs(usual)
    effects = [
        Effect(EffectFinding.NO_EFFECT if has_moved else EffectFinding.NEVER_MOVED, mean)
        for has_moved, mean in zip(moved, usual.tolist(), strict=True)
    ]
    if not moved.any() or values.std() <= 1e-12 * abs(values.mean()):
        return tuple(effects)
    inputs: list[int] = np.flatnonzero(moved).tolist()
    scaled = (profiles[:, inputs] - usual[inputs, None]) / deviation[inputs, None]
    shapes = response_shapes(tuple(((ages - ages[0]) // (ages[1] - ages[0])).tolist()))
    search = TermSearch(scaled, (values - values.mean()) / values.std(), times[order].astype(float), shapes)
    search.run()
    for term in search.terms.values():
        fit, index = _fit(search, term), inputs[term.input]
        if fit.is_tangled:
            group = [index, *(inputs[rival] for rival in fit.rivals)]
            for each in group:
                if each == index or not effects[each].is_real:
                    others = tuple(other for other in group if other != each)
                    effects[each] = replace(effects[each], finding=EffectFinding.TANGLED, moves_with=others)
        elif fit.is_clear:
            scale = _Scale(float(usual[index]), float(deviation[index]), values, fit.level, to_lab)
            effects[index] = _effect(search, term, fit, scale, ages)
    for place, index in enumerate(inputs):
        if not effects[index].is_real and (partner := search.partner(place)) is not None:
            effects[index] = replace(effects[index], finding=EffectFinding.INTERACTS, depends_on=inputs[partner])
    return tuple(effects)


def _without_spikes(profiles: Floats) -> Floats:
    now = profiles[:, :, 0]
    low, high = np.quantile(now, [_RARE, 1 - _RARE], axis=0, method="nearest")
    margin = np.where(high > low, _SPIKE_MARGIN * (high - low), np.inf)
    return profiles.clip((low - margin)[:, None], (high + margin)[:, None])


@dataclass(frozen=True, slots=True)
class _Fit:
    """One term's slopes, on the standardised scales. The first is the slope at the usual point."""

    slopes: Floats
    covariance: Floats
    student: float  # standard errors to each side of a 95% range
    level: float  # of the lab, with every input at its usual point
    is_clear: bool
    is_tangled: bool
    rivals: list[int]  # the inputs that move with it most


def _fit(search: TermSearch, term: Term) -> _Fit:
    """Fits a term beside the other terms, and beside its rivals: the other inputs, acting with the same delay.

    The search kept whichever of two such inputs fitted a little better. With both in, the range is honest.
    """
    whiten, values = search.disturbance.whiten, search.white_values
    plain = np.hstack([search.columns(term), search.design(without=term.input)])
    own, design = term.basis(np.zeros(1)).shape[1], whiten(plain)
    alone, alone_covariance, noise = _regress(design, values, np.zeros(design.shape[1]))
    signals = search.profiles @ term.weights
    signals = whiten(signals - signals.mean(axis=0))
    signals /= np.linalg.norm(signals, axis=0) + 1e-12
    likeness = abs(signals.T @ signals[:, term.input])
    nearest = [place for place in np.argsort(-likeness).tolist() if place != term.input]
    rivals = nearest[: min(len(values) // _ROWS_PER_RIVAL, _MOST_RIVALS)]
    # Before the evidence, a rival's effect may be as large as the one that was found.
    found = float(np.sum((design[:, :own] @ alone[:own]) ** 2))
    ridge = np.append(np.zeros(design.shape[1]), np.full(len(rivals), noise / found))
    leeway, leeway_ridge = _leeway(search, noise)
    everything = np.hstack([design, signals[:, rivals], leeway])
    slopes, covariance, _ = _regress(everything, values, np.append(ridge, leeway_ridge))
    slopes, covariance = slopes[:own], covariance[:own, :own]
    stands_out = math.sqrt(max(slopes @ np.linalg.pinv(covariance) @ slopes - (own - 1), 0))
    blurred = covariance[0, 0] > 4 * alone_covariance[0, 0]
    is_tangled = bool(blurred and abs(slopes[0]) < _CLEAR_AMONG_RIVALS * math.sqrt(covariance[0, 0]))
    named = []
    if is_tangled:
        others = signals[:, rivals]
        shares = abs(np.linalg.solve(others.T @ others + 0.01 * np.eye(len(rivals)), others.T @ signals[:, term.input]))
        named = [rivals[place] for place in np.argsort(-shares) if shares[place] >= _NAMED_RIVAL * shares.max()]
    level = -float(np.delete(plain.mean(axis=0) * alone, own).sum())
    student = float(stdtrit(len(values) - design.shape[1] - len(rivals), 0.975))
    return _Fit(slopes, covariance, student, level, stands_out >= _CLEAR, is_tangled, named)


def _leeway(search: TermSearch, noise: float) -> tuple[Floats, Floats]:
    """Columns that let each term's response shift and sharpen without a change in its gain, and their ridge."""
    columns, ridge = [], []
    for term in search.terms.values():
        profiles = search.profiles[:, term.input]
        shift = np.diff(term.weights[:-1] + term.weights[1:], prepend=0, append=0) / 2
        sharpen = np.diff(np.diff(term.weights), prepend=0, append=0)
        columns += [profiles @ shift, profiles @ sharpen]
        ridge += [noise / ((_LEEWAY * term.slope) ** 2 + 1e-12)] * 2
    return search.disturbance.whiten(np.column_stack(columns)), np.array(ridge)


def _regress(design: Floats, values: Floats, ridge: Floats) -> tuple[Floats, Floats, float]:
    """The slopes, their covariance, and the noise's variance.

    The first slope's variance is also taken from the errors as they come (Newey and West), and the larger counts.
    """
    gram = design.T @ design
    inverse = np.linalg.inv(gram + np.diag(ridge + 1e-10 * gram.diagonal() + 1e-20))
    slopes = inverse @ (design.T @ values)
    errors = values - design @ slopes
    rows, freedom = len(values), max(len(values) - float(np.sum(inverse * gram)), 1.0)
    noise = float(errors @ errors) / freedom + 1e-20
    span = round(rows ** (1 / 3))
    pulls = np.convolve(design @ inverse[0] * errors, np.ones(span))
    robust = float(pulls @ pulls) / span * rows / freedom
    return slopes, inverse * max(noise, robust / inverse[0, 0]), noise


class _Scale:
    """Leads from the standardised scales back to the units of one input and of the lab."""

    def __init__(
        self, usual: float, deviation: float, values: Floats, level: float, to_lab: Callable[[Floats], Floats]
    ) -> None:
        self.usual, self.deviation, self._to_lab = usual, deviation, to_lab
        self._unit = float(values.std())
        self._level = float(values.mean()) + level * self._unit
        self.lab_level = float(to_lab(np.array([self._level]))[0])
        self.lab_unit = float(np.diff(self.change(np.array([-0.01, 0.01])))[0]) / 0.02

    def change(self, standardised: Floats) -> Floats:
        return self._to_lab(self._level + standardised * self._unit) - self.lab_level


def _effect(search: TermSearch, term: Term, fit: _Fit, scale: _Scale, ages: NDArray[np.int64]) -> Effect:
    signal, shapes = search.profiles[:, term.input] @ term.weights, search.shapes
    size = float((term.basis(signal) @ fit.slopes).std()) * scale.lab_unit
    cadence, has_lags = float(ages[1] - ages[0]), len(ages) > 2
    half_times = ages[0] + cadence * shapes.half_times
    if has_lags and term.belief @ (half_times > ages[-2] - cadence / 2) >= _EDGE_BELIEF:
        return Effect(EffectFinding.BEYOND_SEARCH, scale.usual, size)
    slope = float(fit.slopes[0])
    doubt = (
        fit.covariance[0, 0] + term.shape_doubt + (_SHAPE_ERROR * slope) ** 2 + _usual_point_doubt(term, fit, signal)
    )
    per_unit = scale.lab_unit / scale.deviation
    gain, margin = slope * per_unit, fit.student * math.sqrt(doubt) * per_unit
    effect = Effect(EffectFinding.MEASURED, scale.usual, size, Estimate(gain, gain - margin, gain + margin))
    curve, weights = _over_range(term, fit, scale, signal), tuple(term.weights.tolist())
    effect = replace(effect, over_range=curve, level=scale.lab_level, weights=weights)
    if not has_lags:
        return effect
    through = shapes.weights.cumsum(axis=1)
    mean = term.belief @ through
    margins = np.hypot(margin * mean, fit.student * gain * np.sqrt(term.belief @ (through - mean) ** 2))
    over_time = _curve(ages[1:] - cadence, gain * mean, gain * mean - margins, gain * mean + margins)
    return replace(effect, dead_time=_dead_time(half_times, term.belief, ages), over_time=over_time)


def _usual_point_doubt(term: Term, fit: _Fit, signal: Floats) -> float:
    """On a curve the slope depends on the usual point, which a record shows only so well."""
    error = float(np.std([part.mean() for part in np.array_split(signal, _STRETCHES)], ddof=1)) / math.sqrt(_STRETCHES)
    below, at, above = term.basis(np.array([-error, 0, error])) @ fit.slopes
    return float((above - 2 * at + below) / error) ** 2 if error > 1e-6 else 0.0


def _dead_time(half_times: Floats, belief: Floats, ages: NDArray[np.int64]) -> Estimate | None:
    """None if its range is wider than itself, or reaches the oldest column."""
    low, middle, high = np.quantile(half_times, [0.025, 0.5, 0.975], weights=belief, method="inverted_cdf").tolist()
    cadence = float(ages[1] - ages[0])
    if high - low > max(middle, 3 * cadence) or high > ages[-2] - cadence / 2:
        return None
    column = float(np.diff(ages)[max(ages.searchsorted(middle, "right") - 1, 0)])  # nothing finer is seen
    return Estimate(max(middle, 0), max(min(low, middle - column / 2), 0), max(high, middle + column / 2))


def _over_range(term: Term, fit: _Fit, scale: _Scale, signal: Floats) -> Curve:
    low, high = np.quantile(signal, _CURVE_ENDS)
    if high - low < signal.std():  # the input is nearly always at rest
        low, high = signal.min(), signal.max()
    points = np.linspace(low, high, _CURVE_POINTS)
    basis = term.basis(points)
    changes = basis @ fit.slopes
    margins = fit.student * np.sqrt(np.vecdot(basis @ fit.covariance, basis).clip(0) + term.shape_doubt * points**2)
    lines = (scale.change(line) for line in (changes, changes - margins, changes + margins))
    return _curve(scale.usual + points * scale.deviation, *lines)


def _curve(*lines: NDArray[np.floating]) -> Curve:
    return Curve(*(tuple(line.tolist()) for line in lines))
