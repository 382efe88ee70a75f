"""What the process model knows of one setpoint over its range: which way it acts, and how far that is trusted."""

import numpy as np
from numpy.typing import ArrayLike

from tagcast.arrays import Floats
from tagcast.config.advice import Move
from tagcast.config.setpoints import Setpoint
from tagcast.control.move_check import MoveChecker
from tagcast.control.outlook import Edge
from tagcast.models.process import Process
from tagcast.reasons.advice import Objection

_POINTS = 17  # at which the curve is looked at, over the range that results have seen
_ACTED_ON = 1.0  # standard deviations by which a slope must differ from zero
_ACTED_ON_NEAR_PEAK = 0.3  # the same on the way to a peak, near which no slope is ever sure
_CLEAR = 2.0
# Advice still works with a true gain from half the stated range's weak end to 1.5 times its strong end.
_TOLERATED_GAIN = (0.5, 1.5)
_TRIAL_EFFECT = 2.5  # errors of the model: large enough for a few results to show, and small enough to do little harm
_BENDS = 2  # before any results: a slope may change by so many times the stated gain between the limits
_MOST_TRIAL = 0.1  # of the span of the limits
# Of the way to a limit, from the value that the newest result was made with. It takes three results to raise an
# objection, and so a move that proves wrong has by then stopped well short of the limit.
_UNCONFIRMED_REACH = 1 / 3


class SetpointCurve:
    """The slopes of the quality in one setpoint, with the other inputs at their usual values.

    `tested` are the values that the results were made with, oldest first.
    """

    def __init__(
        self, process: Process, move: Move, column: int, tested: Floats, checker: MoveChecker, by_heat: bool
    ) -> None:
        self._move, self._error = move, process.error
        self._quantum = Setpoint.of(move).quantum
        self._points = np.linspace(tested.min(), tested.max(), _POINTS)
        values = np.tile(process.usual, (_POINTS, 1))
        values[:, column] = self._points
        self._slopes = process.slopes(values)[:, column]
        self._deviations = process.slope_deviations(values)[:, column]
        self.check = checker.check(column, self._latitude())
        lab_unit = process.scatter / process.scatter_as_learned
        self._reach, self._edges = self._trusted_range(checker, column, tested, lab_unit)
        if not self.check.confirmed and not by_heat:  # each heat needs its own amount, whatever the last one had
            newest = float(tested[-1])
            down, up = np.maximum(_UNCONFIRMED_REACH * abs(np.array(move.limits) - newest), self._quantum)
            self._reach = np.array([max(self._reach[0], newest - down), min(self._reach[1], newest + up)])
        # A slope against the stated sign counts only beyond a peak, on whose near side results bear the statement out.
        borne_out = (move.sign * self._slopes > _ACTED_ON * self._deviations).any()
        self._required_sign = 0 if borne_out else move.sign

    def _latitude(self) -> float:
        """The factor by which the true slope may well differ from the model's, up to 2."""
        middle = _POINTS // 2
        return 1 + min(_CLEAR * float(self._deviations[middle]) / (abs(float(self._slopes[middle])) or 1e-300), 1)

    @property
    def turns(self) -> bool:
        """Whether the quality has a peak, or a trough, within the range that results have seen."""
        return bool(self._slopes.min() < 0 < self._slopes.max())

    def objection(self) -> Objection | None:
        """A stated gain may be the slope anywhere on the curve. It is refused only if it fits nowhere."""
        if not self._move.sign:
            return None
        weak, strong = np.sort(np.abs(self._move.gain)) * _TOLERATED_GAIN
        inner = slice(_POINTS // 8, -(_POINTS // 8))  # the ends rest on single results
        slopes, deviations = self._move.sign * self._slopes[inner], self._deviations[inner]
        if (slopes + deviations < 0).all():
            return Objection.GAIN_WRONG_SIGN
        if (slopes + deviations < weak).all():
            return Objection.GAIN_WEAKER
        return Objection.GAIN_STRONGER if (slopes - deviations > strong).all() else None

    def usable(
        self, current: Floats, slopes: Floats, deviations: Floats, added: Floats
    ) -> tuple[Floats, Floats, ArrayLike]:
        """What advice may count on at `current`: the slopes, how far down and up it may go, and the `Edge` there.

        A slope is zero wherever it is not known which way the setpoint acts. `added` is the part of it that the other
        inputs give, which moves the peaks.
        """
        sureness = self._required_sign * slopes if self._required_sign else abs(slopes)
        known = sureness > _ACTED_ON * deviations
        if not self._slopes.min() + added.min() < 0 < self._slopes.max() + added.max():
            return np.where(known, slopes, 0), self._reach, self._edges
        curves = self._slopes + added[:, None]
        nearest = self._peaks_around(current, curves)
        has_peak = np.isfinite(nearest).any(axis=1) & (abs(curves) > _ACTED_ON * self._deviations).any(axis=1)
        known |= has_peak & (sureness > _ACTED_ON_NEAR_PEAK * deviations)
        known &= abs(nearest - current[:, None]).min(axis=1) > self._quantum
        at_peak = ((nearest - self._reach) * [1, -1] > 0) & known[:, None]
        reach, edges = np.where(at_peak, nearest, self._reach), np.where(at_peak, Edge.PEAK, self._edges)
        return np.where(known, slopes, 0), reach, edges

    def _peaks_around(self, current: Floats, slopes: Floats) -> Floats:
        """By row, the nearest peak or trough below `current`, and the nearest above. Infinite where there is none."""
        turns = slopes[:, :-1] * slopes[:, 1:] < 0
        shares = np.divide(slopes[:, :-1], -np.diff(slopes), out=np.full(turns.shape, np.nan), where=turns)
        peaks, current = self._points[:-1] + shares * np.diff(self._points), current[:, None]
        below, above = peaks.max(axis=1, where=peaks < current, initial=-np.inf), peaks >= current
        return np.column_stack([below, peaks.min(axis=1, where=above, initial=np.inf)])

    def _trusted_range(
        self, checker: MoveChecker, column: int, tested: Floats, lab_unit: float
    ) -> tuple[Floats, list[Edge]]:
        """The range that results have seen, and beyond each end as much as they bear out, with the `Edge` there.

        The model bends a curve only once a bend is clear, which is too late for a peak. So a parabola through the
        results says how far the slope is sure to keep its sign. `lab_unit` is that of the checker's scale.
        """
        span, gain = float(np.ptp(self._move.limits)), float(np.abs(self._move.gain).mean())
        trial = max(min(_TRIAL_EFFECT * self._error / gain, _MOST_TRIAL * span), self._quantum)
        ends, outwards = self._points[[0, -1]], np.array([-1, 1])
        first_trial = max(trial - float(np.ptp(ends)), 0)  # of a setpoint that has hardly moved
        if self.check.suspect:
            return ends, [Edge.UNTESTED] * 2
        # In spans of the limits, from the middle of the range.
        fitted, covariance = checker.parabola(column, (tested - ends.mean()) / span, _BENDS * gain * span / lab_unit)
        at_ends = np.column_stack([np.ones(2), (ends - ends.mean()) / span])
        signs, margin = np.sign(self._slopes[[0, -1]]), _CLEAR if self.check.confirmed else _ACTED_ON
        margin = margin if self._move.sign else _CLEAR
        least_slopes = signs * (at_ends @ fitted) - margin * np.sqrt(np.vecdot(at_ends @ covariance, at_ends))
        most_bends = np.maximum(-signs * outwards * fitted[1], 0) + margin * np.sqrt(covariance[1, 1])
        beyond = np.maximum(span * least_slopes / most_bends, self._quantum) * (least_slopes > 0)
        beyond = beyond if self.check.confirmed else np.minimum(beyond, trial)
        edges = [Edge.PEAK if self.check.confirmed and slope <= 0 else Edge.UNTESTED for slope in least_slopes]
        return ends + outwards * np.maximum(beyond, first_trial), edges
