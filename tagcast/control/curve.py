"""What the process model knows of each setpoint over its range: which way it acts, and how far that is trusted."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats
from tagcast.control.move_check import MoveChecker
from tagcast.control.moves import StatedMoves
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
_OUTWARDS = np.array([-1, 1])  # at the low and the high end of a range


class SetpointCurves:
    """The slopes of the quality in each setpoint, with the other inputs at their usual values.

    `tested` are the values that the results were made with, oldest first. Arrays have a row for each setpoint.
    """

    def __init__(self, process: Process, stated: StatedMoves, tested: Floats, checker: MoveChecker) -> None:
        self._stated, count = stated, len(stated.columns)
        self._points = np.linspace(tested.min(axis=0), tested.max(axis=0), _POINTS, axis=1)
        values, own = np.tile(process.usual, (count, _POINTS, 1)), (np.arange(count), slice(None), stated.columns)
        values[own] = self._points
        steady = process.at(values.reshape(count * _POINTS, -1))
        self._slopes = steady.slopes.reshape(values.shape)[own]
        self._deviations = steady.slope_deviations.reshape(values.shape)[own]
        # The factor by which the true slope may well differ from the model's, up to 2.
        middle, margin = abs(self._slopes[:, _POINTS // 2]), _CLEAR * self._deviations[:, _POINTS // 2]
        self.checks = checker.checks(1 + np.divide(margin, middle, out=np.ones(count), where=margin < middle))
        self._confirmed = np.array([[check.confirmed] for check in self.checks])
        self._reach, self._edges = self._trusted_range(process, checker, tested)
        if not stated.by_heat:  # each heat needs its own amount, whatever the last one had
            newest = tested[-1][:, None]
            room = np.maximum(_UNCONFIRMED_REACH * abs(stated.limits - newest), stated.quanta[:, None])
            is_nearer = ~self._confirmed & (room < _OUTWARDS * (self._reach - newest))
            self._reach = np.where(is_nearer, newest + _OUTWARDS * room, self._reach)
        # A slope against the stated sign counts only beyond a peak, on whose near side results bear the statement out.
        borne_out = (stated.signs[:, None] * self._slopes > _ACTED_ON * self._deviations).any(axis=1)
        self._required_signs = np.where(borne_out, 0, stated.signs)

    @cached_property
    def turn(self) -> bool:
        """Whether the quality has a peak, or a trough, within the range that results have seen of some setpoint."""
        return bool(((self._slopes.min(axis=1) < 0) & (self._slopes.max(axis=1) > 0)).any())

    def objections(self) -> list[Objection | None]:
        """A stated gain may be the slope anywhere on the curve. It is refused only if it fits nowhere."""
        signs, (weak, strong) = self._stated.signs, (self._stated.gain_sizes * _TOLERATED_GAIN).T
        inner = slice(_POINTS // 8, -(_POINTS // 8))  # the ends rest on single results
        slopes, deviations = signs[:, None] * self._slopes[:, inner], self._deviations[:, inner]
        most, least = (slopes + deviations).max(axis=1), (slopes - deviations).min(axis=1)
        kinds = [None, Objection.GAIN_WRONG_SIGN, Objection.GAIN_WEAKER, Objection.GAIN_STRONGER, None]
        found = np.array([signs == 0, most < 0, most < weak, least > strong, signs != 0]).argmax(axis=0)
        return [kinds[each] for each in found.tolist()]

    def usable(
        self, current: Floats, slopes: Floats, deviations: Floats, added: Floats
    ) -> tuple[Floats, Floats, NDArray[np.int8]]:
        """What advice may count on, by tick and setpoint: the slope, how far down and up it may go, and the `Edge`s.

        A slope is zero wherever it is not known which way the setpoint acts. `added` is the part of it that the other
        inputs give, which moves the peaks.
        """
        sureness = np.where(self._required_signs, self._required_signs * slopes, abs(slopes))
        known = sureness > _ACTED_ON * deviations
        reach, edges = self._reach[None].repeat(len(current), axis=0), self._edges[None].repeat(len(current), axis=0)
        least, most = self._slopes.min(axis=1) + added.min(axis=0), self._slopes.max(axis=1) + added.max(axis=0)
        for at in np.flatnonzero((least < 0) & (most > 0)).tolist():
            curves = self._slopes[at] + added[:, at, None]
            nearest = _peaks_around(current[:, at], self._points[at], curves)
            has_peak = np.isfinite(nearest).any(axis=1) & (abs(curves) > _ACTED_ON * self._deviations[at]).any(axis=1)
            known[:, at] |= has_peak & (sureness[:, at] > _ACTED_ON_NEAR_PEAK * deviations[:, at])
            known[:, at] &= abs(nearest - current[:, at, None]).min(axis=1) > self._stated.quanta[at]
            at_peak = (_OUTWARDS * (nearest - self._reach[at]) < 0) & known[:, at, None]
            reach[:, at][at_peak], edges[:, at][at_peak] = nearest[at_peak], Edge.PEAK
        return np.where(known, slopes, 0), reach, edges

    def _trusted_range(self, process: Process, checker: MoveChecker, tested: Floats) -> tuple[Floats, NDArray[np.int8]]:
        """The range that results have seen, and beyond each end as much as they bear out, with the `Edge` there.

        The model bends a curve only once a bend is clear, which is too late for a peak. So a parabola through the
        results says how far the slope is sure to keep its sign.
        """
        stated, ends = self._stated, self._points[:, [0, -1]]
        spans, gains, quanta = np.diff(stated.limits), stated.gain_sizes.mean(axis=1)[:, None], stated.quanta[:, None]
        trials = np.maximum(np.minimum(_TRIAL_EFFECT * process.error / gains, _MOST_TRIAL * spans), quanta)
        first_trials = (trials - np.diff(ends)).clip(0)  # of a setpoint that has hardly moved
        # In spans of the limits, from the middle of the range, and on the scale that the model learned.
        middles = ends.mean(axis=1)[:, None]
        bends = _BENDS * gains * spans * process.scatter_as_learned / process.scatter
        fitted, covariances = checker.parabolas((tested - middles.T) / spans.T, bends[:, 0])
        at_ends = np.stack([np.ones(ends.shape), (ends - middles) / spans], axis=2)
        signs = np.sign(self._slopes[:, [0, -1]])
        margins = np.where(self._confirmed | (stated.signs[:, None] == 0), _CLEAR, _ACTED_ON)
        least_slopes = signs * np.matvec(at_ends, fitted) - margins * np.sqrt(np.vecdot(at_ends @ covariances, at_ends))
        most_bends = (-signs * _OUTWARDS * fitted[:, 1:]).clip(0) + margins * np.sqrt(covariances[:, 1, 1:])
        beyond = np.maximum(spans * least_slopes / most_bends, quanta) * (least_slopes > 0)
        beyond = np.maximum(np.where(self._confirmed, beyond, np.minimum(beyond, trials)), first_trials)
        beyond[[check.suspect for check in self.checks]] = 0
        edges = np.where(self._confirmed & (least_slopes <= 0), Edge.PEAK, Edge.UNTESTED)
        return ends + _OUTWARDS * beyond, edges.astype(np.int8)


def _peaks_around(current: Floats, points: Floats, slopes: Floats) -> Floats:
    """By row, the nearest peak or trough below `current`, and the nearest above. Infinite where there is none.

    >>> _peaks_around(np.array([0.2, 1.0]), np.arange(3.0), np.array([[1.0, -1, -3], [1.0, -1, 3]]))
    array([[-inf, 0.5 ],
           [0.5 , 1.25]])
    """
    turns = slopes[:, :-1] * slopes[:, 1:] < 0
    shares = np.divide(slopes[:, :-1], -np.diff(slopes), out=np.full(turns.shape, np.nan), where=turns)
    peaks, current = points[:-1] + shares * np.diff(points), current[:, None]
    below = peaks.max(axis=1, where=peaks < current, initial=-np.inf)
    return np.column_stack([below, peaks.min(axis=1, where=peaks >= current, initial=np.inf)])
