"""What is believed of each input before the results: in general, from statements, and from other grades."""

import math

import numpy as np

from tagcast.models.arrays import Mask
from tagcast.models.process.data import Inheritance, Scales, Setup
from tagcast.models.process.known import KnownEffect
from tagcast.models.process.shapes import Shapes

GAIN_VARIANCES = (0.03, 0.2, 1.0)  # a weak, a fair and a strong input, on the standardised scales
_NAMED_ACTS = 0.98  # the probability that an input acts which an engineer has named
_STATED_SHARE = 0.95  # of a prior, for a statement that is not firm
_INHERITED_SHARE = 0.9  # the same for what other grades have shown
_GRADES_DIFFER = 0.15  # the usual share by which a gain differs between grades that are alike
_BEYOND_EDGE = 0.5  # where a gain is expected, and how widely, beyond the only end of its range
_EARLIER, _LATER = 0.2, 0.3  # deviations of a dead time from the stated one, in its logarithm
_EARLIEST = 0.85  # of a firm dead time; mixing brings a part of the effect this soon


class Priors:
    """A row per input of the scales.

    A gain comes from one of four normal distributions: three around zero, and one for what was stated or inherited.
    """

    def __init__(self, scales: Scales, setup: Setup, shapes: Shapes) -> None:
        count = len(scales.inputs)
        self.acts = np.full(count, np.nan)  # NaN where it is left to the share of the inputs that act
        self.shares = np.tile([1 / 3, 1 / 3, 1 / 3, 0.0], (count, 1))
        self.means = np.zeros((count, 4))
        self.variances = np.tile([*GAIN_VARIANCES, 1.0], (count, 1))
        self.shapes = np.tile(shapes.prior, (count, 1))
        self.own_shape = np.zeros(count, bool)  # it does not borrow the other inputs' delays
        self.columns = np.ones((count, shapes.weights.shape[1]), bool)  # of its profile, through which it may act
        self.firm = np.zeros(count, bool)
        self.limits = np.tile([-math.inf, math.inf], (count, 1))  # of a firm gain
        self.named = np.isin(scales.inputs, list(setup.known))
        if setup.inherited:
            self._inherit(scales, setup.inherited)
        for place in np.flatnonzero(self.named).tolist():
            effect = setup.known[scales.inputs[place]]
            unit = scales.deviation[place] * setup.per_lab_unit(scales.lab_centre) / scales.lab_unit
            self.acts[place], self.firm[place] = _NAMED_ACTS, effect.firm
            if effect.sign or effect.gain:
                self._state_gain(place, effect, unit)
            if effect.dead_time is not None and len(shapes.prior) > 1:
                self._state_dead_time(place, effect.dead_time, setup, shapes)

    @property
    def straight(self) -> Mask:
        """Which inputs have no curve, as it could break a firm statement."""
        return np.asarray(np.isfinite(self.limits).any(axis=1))

    def _inherit(self, scales: Scales, inherited: Inheritance) -> None:
        old = inherited.scales
        _, here, there = np.intersect1d(scales.inputs, old.inputs, return_indices=True)
        unit = scales.deviation[here] / old.deviation[there] * old.lab_unit / scales.lab_unit
        gains, acts = inherited.gains[there], inherited.probabilities[there]
        self.acts[here] = _INHERITED_SHARE * acts + (1 - _INHERITED_SHARE) / 3
        share = _INHERITED_SHARE * acts / self.acts[here]
        self.shares[here] = np.column_stack([*[(1 - share) / 3] * 3, share])
        self.means[here, 3] = gains * unit
        self.variances[here, 3] = (inherited.variances[there] + (_GRADES_DIFFER * gains) ** 2) * unit**2 + 1e-8
        self.shapes[here] += share[:, None] * (inherited.shapes[there] - self.shapes[here])
        self.own_shape[here] = share > 0.5

    def _state_gain(self, place: int, effect: KnownEffect, unit: float) -> None:
        low, high = (end * unit for end in effect.gain_range)
        if effect.firm:
            self.acts[place], self.limits[place] = 1.0, (low, high)
        if self.shares[place, 3] > 0.5 and low <= self.means[place, 3] <= high:
            return  # the other grades agree, and know it better
        if math.isfinite(high - low):
            mean, deviation = (low + high) / 2, (high - low) / 3.5
        else:
            mean = low + _BEYOND_EDGE if low > -math.inf else high - _BEYOND_EDGE if high < math.inf else 0.0
            deviation = _BEYOND_EDGE
        share = 1.0 if effect.firm else _STATED_SHARE
        self.shares[place] = *[(1 - share) / 3] * 3, share
        self.means[place, 3], self.variances[place, 3] = mean, deviation**2 + 1e-10 * (1 + mean**2)

    def _state_dead_time(self, place: int, dead_time: int, setup: Setup, shapes: Shapes) -> None:
        ages, slack = setup.ages, float(setup.ages[1] - setup.ages[0])
        away = np.log((shapes.half_times + slack) / (max(dead_time, ages[0]) + slack))
        near = self.shapes[place] * np.exp(-((away / np.where(away < 0, _EARLIER, _LATER)) ** 2) / 2) + 1e-300
        share = 1.0 if self.firm[place] else _STATED_SHARE
        self.shapes[place] += share * (near / near.sum() - self.shapes[place])
        self.own_shape[place] = True
        if self.firm[place]:
            centres = (ages[:-1] + ages[1:]) / 2
            nearest = centres[np.abs(centres - dead_time).argmin()]
            self.columns[place] = centres >= min(_EARLIEST * dead_time, nearest)
            self.shapes[place] *= shapes.weights @ self.columns[place] > 0.5
            self.shapes[place] /= self.shapes[place].sum()
