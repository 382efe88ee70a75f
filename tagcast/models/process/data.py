"""What a fit of the process model is given, and the scales that it works on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices, Mask, learned_range, standardised, usual_range
from tagcast.models.base import Floats
from tagcast.models.process.disturbance import Disturbance, Whitener
from tagcast.models.process.known import KnownEffect
from tagcast.models.process.screening import MOST_INPUTS, screen

INHERITED_WORTH = 10.0  # results of a grade's own, which weigh as much as the scales and the noise of the others
INHERITS_UNTIL = 256  # results of its own, from which a grade's fits do without the others
_STATED_REACH = 3.0  # ranges of the lab, up to which an input with a stated gain is followed
_LEAST_FOR_REACH = 20  # results
_STILL_LAB = 0.01  # of its level: the scale of a lab that has not varied yet
_BY_INPUT = ("inputs", "centre", "deviation", "moved", "seen", "followed")


@dataclass(frozen=True)
class Results:
    """Lab results with their inputs, a row each."""

    times: NDArray[np.int64]  # of the samples
    profiles: Floats  # all finite
    values: Floats
    trust: Floats  # up to 1
    usable: Mask  # for each input
    grades: Indices | None = None  # where several are fitted together: each has its own level
    spans: Floats | None = None  # where the values are rates: see `Whitener`. Such rows are in order

    def in_order(self) -> "Results":
        order = np.argsort(self.times, kind="stable")
        grades = None if self.grades is None else self.grades[order]
        return Results(
            self.times[order],
            self.profiles[order],
            self.values[order],
            self.trust[order],
            self.usable,
            grades,
            self.spans,
        )

    def whitener(self, disturbance: Disturbance, gap: float, trust: Floats) -> Whitener:
        """For rows that are in order. `gap` is the usual time between them."""
        return Whitener(disturbance, np.diff(self.times) / gap, trust, self.spans)


@dataclass(frozen=True)
class Scales:
    """Brings inputs and lab to a mean of 0 and a deviation of 1. Arrays have an entry for each of `inputs`."""

    inputs: Indices  # those that have moved or have a stated gain, and that have passed any screen
    centre: Floats
    deviation: Floats
    moved: Mask
    seen: Floats  # two rows: the range that the results have seen, scaled
    followed: Floats  # two rows: the range beyond which an input moves the forecast no further, scaled
    lab_centre: float
    lab_unit: float
    gap: float  # the usual time between samples
    screened_out: Floats  # for every input: the largest gain that the screen left open, or NaN
    columns: int  # of a profile

    @cached_property
    def _by_column(self) -> list[Floats]:
        by_input = self.centre, 1 / self.deviation, *self.followed
        return [each[:, None].repeat(self.columns, axis=1) for each in by_input]

    def scaled(self, profiles: Floats) -> Floats:
        return standardised(profiles, self.inputs, *self._by_column)

    def of_inputs(self, places: Indices) -> "Scales":
        """Those of some of its inputs."""
        return replace(self, **{name: getattr(self, name)[..., places] for name in _BY_INPUT})


@dataclass(frozen=True, slots=True)
class Inheritance:
    """What other grades have taught. Arrays have a row for each of the scales' inputs."""

    scales: Scales
    disturbance: Disturbance
    gains: Floats  # on those scales
    variances: Floats
    probabilities: Floats  # that the input acts
    shapes: Floats  # the probability of each shape


@dataclass(frozen=True, slots=True)
class Setup:
    """What is known before the first result."""

    ages: NDArray[np.int64]  # the edges of a profile's columns, counted back from the sample
    known: Mapping[int, KnownEffect] = field(default_factory=dict)
    is_log: bool = False  # the values are the lab's logarithms, while stated gains are in its own units
    inherited: Inheritance | None = None

    @property
    def firm_inputs(self) -> list[int]:
        return [index for index, effect in self.known.items() if effect.firm]

    def per_lab_unit(self, level: float) -> float:
        """The change in the values for one unit of the lab, at this level of the values."""
        return math.exp(-level) if self.is_log else 1.0


def scales_of(results: Results, setup: Setup) -> Scales:
    """The results are in order."""
    now, values, count = results.profiles[:, :, 0], results.values, len(results.values)
    seen, followed = np.array(usual_range(now)), np.array(learned_range(now))
    inside = now.clip(*followed)
    centre, variance, lab_variance = inside.mean(axis=0), inside.var(axis=0), float(values.var())
    gaps = np.diff(np.unique(results.times).astype(float))
    gap = float(np.median(gaps)) if len(gaps) else float(setup.ages[-1])
    if setup.inherited:
        old, share = setup.inherited.scales, INHERITED_WORTH / (count + INHERITED_WORTH)
        at = old.inputs[old.moved]
        variance[at] += share * (old.deviation[old.moved] ** 2 - variance[at])
        lab_variance += share * (old.lab_unit**2 - lab_variance)
        reach = centre[at] + (old.followed * old.deviation)[:, old.moved]
        followed[:, at] = np.minimum(followed[0, at], reach[0]), np.maximum(followed[1, at], reach[1])
        gap = gap if len(gaps) else old.gap

    level, deviation = float(values.mean()), np.sqrt(variance)
    varies = math.sqrt(lab_variance) > 1e-9 * abs(level)
    unit = math.sqrt(lab_variance) if varies else _STILL_LAB * abs(level) or 1.0
    moved = deviation > 1e-9 * np.abs(centre)
    used = moved.copy()
    for index, effect in setup.known.items():
        size = effect.gain_size * setup.per_lab_unit(level)
        if size:
            used[index] = True
            # On the scale of a few tiny moves, a gain of any size would seem likely, and drown the stated one.
            deviation[index] = max(deviation[index], unit / size)
            reach = _STATED_REACH * np.ptp(values) / size if varies and count >= _LEAST_FOR_REACH else 1e30
            low, high = followed[:, index]
            followed[:, index] = min(low, centre[index] - reach), max(high, centre[index] + reach)
    used &= results.usable
    screened_out = np.full(len(used), np.nan)
    if used.sum() > MOST_INPUTS:
        tried = np.flatnonzero(used)
        kept, bounds = screen(results.profiles[:, tried].clip(*followed[:, tried, None]), values)
        screened_out[tried] = bounds
        screened_out[[*tried[kept], *setup.known]] = np.nan
        if setup.inherited:
            screened_out[setup.inherited.scales.inputs[setup.inherited.probabilities > 0.5]] = np.nan
    inputs = np.flatnonzero(used & np.isnan(screened_out))
    centre, deviation = centre[inputs], deviation[inputs]
    seen, followed = ((ends[:, inputs] - centre) / deviation for ends in (seen, followed))
    return Scales(
        inputs,
        centre,
        deviation,
        moved[inputs],
        seen,
        followed,
        level,
        unit,
        gap,
        screened_out,
        results.profiles.shape[2],
    )
