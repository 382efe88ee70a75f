"""What the process model says of each input, as far as the results bear it out: gain, dead time and curves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from tagcast.models.base import Floats
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.integrating import IntegratingModel
from tagcast.models.process.model import ProcessModel
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.significance import Significance, Trial
from tagcast.models.process.terms import CURVE, GAIN, bend_curvatures, bends

FEWEST_RESULTS = 20
_BELIEVED = 0.8  # the model's own probability that an input acts, below which its gain is too shrunk to be given
_SHAPE_ERROR = 0.015  # of a gain. No candidate shape is exact, however clean the data
_EDGE_BELIEF = 0.3  # the probability of a dead time in the oldest column, from which it may as well lie beyond
_STRETCHES = 8  # of the record, whose means show how well the usual point is known
_CURVE_POINTS, _CURVE_ENDS = 15, (0.02, 0.98)


class EffectFinding(Enum):
    """How far the results show an input's effect."""

    MEASURED = auto()
    TANGLED = auto()  # it has an effect, or an input that moves with it has
    INTERACTS = auto()  # it has no effect of its own, but one that depends on another input
    MEDIATES = auto()  # it passes on the effect of a setpoint, which is counted there
    INTEGRATED = auto()  # it sets the rate at which the quality changes, so no change is the lasting one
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
    rate: Estimate | None = None  # in place of a gain, where the plant integrates: the change in the rate
    moves_with: tuple[int, ...] = ()
    depends_on: int | None = None
    over_time: Curve | None = None  # the lab's change after a step of one unit
    over_range: Curve | None = None  # the lab's lasting change, from the usual point to each value
    # For an input of which something is stated: what the results alone give, whether or not that is clear.
    free_gain: Estimate | None = None
    free_dead_time: Estimate | None = None

    @property
    def is_real(self) -> bool:
        return self.finding not in (EffectFinding.NO_EFFECT, EffectFinding.NEVER_MOVED, EffectFinding.TOO_FEW)


def estimate_effects(
    model: ProcessModel, results: Results, setup: Setup, to_lab: Callable[[Floats], Floats] = np.asarray
) -> tuple[Effect, ...]:
    """An effect for each input. `to_lab` turns the results' values into the lab's units."""
    if len(results.values) < FEWEST_RESULTS:
        return (Effect(EffectFinding.TOO_FEW),) * len(results.usable)
    results, scales = model.as_fitted(results), model.fit.scales
    now = results.profiles[:, :, 0]
    moved = now.std(axis=0) > 1e-9 * np.abs(now.mean(axis=0))
    effects = [
        Effect(EffectFinding.NO_EFFECT if has_moved else EffectFinding.NEVER_MOVED, usual)
        for has_moved, usual in zip(moved, now.mean(axis=0).tolist(), strict=True)
    ]
    if not len(model.inputs) or results.values.std() <= 1e-12 * abs(scales.lab_centre):
        return tuple(effects)
    tests, inputs = Significance(model, results, setup), scales.inputs.tolist()
    tangles = {}
    for term, index in enumerate(model.inputs.tolist()):
        if moved[index] and (term in tests.found or index in setup.known):
            trial = tests.trial(term)
            effects[index] = _TermEffect(model, term, trial, tests.scaled, setup, to_lab).effect()
            if term in tests.found and trial.moves_with:
                tangles[index] = [inputs[place] for place in trial.moves_with]
    _mark_tangles(effects, tangles)
    for index, setpoint in model.fit.mediators:
        effects[index] = replace(effects[index], finding=EffectFinding.MEDIATES, depends_on=setpoint)
    for place, index in enumerate(inputs):
        partner = tests.partner(place) if effects[index].finding is EffectFinding.NO_EFFECT else None
        if partner is not None:
            effects[index] = replace(effects[index], finding=EffectFinding.INTERACTS, depends_on=inputs[partner])
    return tuple(effects)


def _mark_tangles(effects: list[Effect], tangles: dict[int, list[int]]) -> None:
    """Names each group to all its members. An input whose own effect has been measured belongs to none."""
    for index, others in tangles.items():
        group = [index, *(other for other in others if not (effects[other].gain or effects[other].rate))]
        for each in group if len(group) > 1 else ():
            named = dict.fromkeys([*effects[each].moves_with, *(other for other in group if other != each)])
            effects[each] = replace(effects[each], finding=EffectFinding.TANGLED, moves_with=tuple(named))


class _TermEffect:
    """Puts one term into plant units. The values are the model's, and the ranges those of the trial."""

    def __init__(
        self,
        model: ProcessModel,
        term: int,
        trial: Trial,
        scaled: Floats,
        setup: Setup,
        to_lab: Callable[[Floats], Floats],
    ) -> None:
        self._fit, self._term, self._trial, self._setup = model.fit, term, trial, setup
        self._place, scales = int(model.fit.terms.places[term]), model.fit.scales
        self._coefficients, self._curved = model.coefficients[term, CURVE], model.fit.terms.curved[:, term]
        self._shapes, self._student = response_shapes(setup.ages), float(stdtrit(len(scaled) // 2, 0.975))
        self._signal = scaled[:, self._place] @ model.fit.terms.filters[term, GAIN]
        self._usual = float(self._signal.mean())
        lab_unit = float(to_lab(np.array([scales.lab_centre]))[0]) if setup.is_log else 1.0
        self._lab_unit = lab_unit * scales.lab_unit
        self._per_unit = self._lab_unit / float(scales.deviation[self._place])
        self._integrating = model.integrating
        if isinstance(model, IntegratingModel):
            self._per_unit /= model.gap

    def effect(self) -> Effect:
        fit, place, ages = self._fit, self._place, self._setup.ages
        gain, free_gain = self._gains()
        effect = Effect(EffectFinding.NO_EFFECT, float(self._in_plant_units(np.array(self._usual))))
        if fit.scales.inputs[place] in self._setup.known:
            effect = replace(
                effect, free_gain=free_gain, free_dead_time=self._dead_time(fit.beliefs.free_shapes[place])
            )
        size = float((self._basis(self._signal) @ self._trial.coefficients).std()) * self._lab_unit
        if self._trial.moves_with:
            return replace(effect, size=size)
        has_slope = not gain.low <= 0 <= gain.high
        if not (self._trial.is_clear and fit.beliefs.acts[place] >= _BELIEVED and (has_slope or self._trial.has_bowl)):
            return effect
        belief, cadence = fit.beliefs.shapes[place], float(ages[1] - ages[0])
        if len(ages) > 2 and belief @ (self._shapes.half_times > ages[-2] - cadence / 2) >= _EDGE_BELIEF:
            return replace(effect, finding=EffectFinding.BEYOND_SEARCH, size=size)
        if self._integrating:
            dead_time = self._dead_time(belief)
            return replace(effect, finding=EffectFinding.INTEGRATED, size=size, rate=gain, dead_time=dead_time)
        effect = replace(effect, finding=EffectFinding.MEASURED, size=size, gain=gain, over_range=self._over_range())
        if len(ages) == 2:
            return effect
        through, mean = self._shapes.weights.cumsum(axis=1), fit.terms.filters[self._term, GAIN].cumsum()
        spread = self._student * gain.value * np.sqrt(belief @ (through - mean) ** 2)
        changes, margins = gain.value * mean, np.hypot((gain.high - gain.low) / 2 * mean, spread)
        over_time = _curve(ages[1:] - cadence, changes, changes - margins, changes + margins)
        return replace(effect, dead_time=self._dead_time(belief), over_time=over_time)

    def _gains(self) -> tuple[Estimate, Estimate]:
        """The slope at the usual point: the model's, and that of the results alone."""
        slopes = self._fit.terms.slope_columns(np.full(len(self._fit.limits), self._usual))[self._term, CURVE]
        value, free = float(slopes @ self._coefficients), float(slopes @ self._trial.coefficients)
        # On a curve the slope depends on the usual point, which a record shows only so well.
        means = [part.mean() for part in np.array_split(self._signal, _STRETCHES)]
        curvature = float(bend_curvatures(np.array(self._usual), self._curved) @ self._coefficients[1:])
        variance = slopes @ self._trial.covariance @ slopes + (_SHAPE_ERROR * free) ** 2
        margin = self._student * math.sqrt(variance + curvature**2 * np.var(means, ddof=1) / _STRETCHES)
        # Where the two differ, the truth may as well lie beyond the model's gain.
        ends = min(free - margin, value - margin / 2), max(free + margin, value + margin / 2)
        low, high = np.clip(ends, *self._fit.limits[self._term]).tolist()
        unit = self._per_unit
        return (
            Estimate(value * unit, min(low, value) * unit, max(high, value) * unit),
            Estimate(free * unit, (free - margin) * unit, (free + margin) * unit),
        )

    def _dead_time(self, belief: Floats) -> Estimate | None:
        """None if its range is wider than itself, or reaches the oldest column."""
        ages = self._setup.ages
        low, middle, high = self._shapes.quantiles(belief, [0.025, 0.5, 0.975]).tolist()
        cadence = float(ages[1] - ages[0])
        if len(ages) == 2 or high - low > max(middle, 3 * cadence) or high > ages[-2] - cadence / 2:
            return None
        column = float(np.diff(ages)[max(ages.searchsorted(middle, "right") - 1, 0)])  # nothing finer is seen
        return Estimate(middle, max(min(low, middle - column / 2), 0), max(high, middle + column / 2))

    def _over_range(self) -> Curve:
        low, high = np.quantile(self._signal, _CURVE_ENDS)
        if high - low < self._signal.std():  # the input is nearly always at rest
            low, high = self._signal.min(), self._signal.max()
        points, scales = np.linspace(low, high, _CURVE_POINTS), self._fit.scales
        basis = self._basis(points) - self._basis(np.array([self._usual]))
        changes = basis @ self._coefficients
        margins = self._student * np.sqrt(np.vecdot(basis @ self._trial.covariance, basis).clip(0))
        lines = np.array([changes, changes - margins, changes + margins])
        in_lab_units = np.expm1(lines * scales.lab_unit) / scales.lab_unit if self._setup.is_log else lines
        return _curve(self._in_plant_units(points), *(in_lab_units * self._lab_unit))

    def _basis(self, points: Floats) -> Floats:
        return np.column_stack([points, bends(points, self._curved)])

    def _in_plant_units(self, points: Floats) -> Floats:
        values: Floats = self._fit.scales.centre[self._place] + points * self._fit.scales.deviation[self._place]
        return values


def _curve(*lines: NDArray[np.floating]) -> Curve:
    return Curve(*(tuple(line.tolist()) for line in lines))
