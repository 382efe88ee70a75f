"""Setpoint advice: the move that brings the material dosed now to target, or why there is none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import BAD, GOOD, Floats, Mask, ReasonRows, Statuses, Times, reason_rows, runs
from tagcast.config import SensorConfig
from tagcast.config.setpoints import Setpoint
from tagcast.control.aims import backed_off
from tagcast.control.findings import MoveFinding, find
from tagcast.control.outlook import Edge, Outlook
from tagcast.models.base import Example
from tagcast.models.response import Lever, Response, ResponseFit
from tagcast.reasons import Reason
from tagcast.reasons.advice import AdviceCause
from tagcast.reasons.status import InputFault

_DEADBAND = (0.5, 1.0)  # of the model's own error: the narrowest, and the widest when readings are noisy
_JITTERS = 3  # the deadband that keeps noise from causing moves
# Of the way to a limit, from the setpoint that the newest result was made with. It takes three results to raise an
# objection, and so a move that proves wrong has by then stopped well short of the limit.
_UNCONFIRMED_REACH = 1 / 3
_MOST_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Situation:
    """What advice goes by, a row per tick. Columns follow the sensor's inputs."""

    sensor: str
    times: Times
    profiles: Floats  # see models.base.Example
    current: Floats  # each input's last accepted value
    faults: NDArray[np.object_]  # each input's InputFault or None, whether or not it matters to the forecast
    status: Statuses  # of the forecast for now; a stopped line makes it bad
    reasons: ReasonRows
    warming_up: bool
    target: Floats | None = None  # the value of the target's tag, if it has one; NaN where that has a fault


class _Verdicts:
    """The status and the reasons of a stretch of advice."""

    def __init__(self, status: Statuses, reasons: ReasonRows) -> None:
        self.status, self.reasons = status.copy(), reasons.copy()

    def withhold(self, rows: Mask | bool, *why: Reason) -> None:
        """Rows that are withheld already keep their reasons."""
        rows = rows & (self.status != BAD)
        if rows.any():
            self.status[rows], self.reasons[rows] = BAD, reason_rows(1, why)


class Adviser:
    """Advises on one sensor's setpoints, from its lab results alone.

    It keeps nothing from tick to tick. A move on its way shows in the setpoint itself, so it is not made twice.
    """

    def __init__(self, config: SensorConfig, lags: Times) -> None:
        assert config.advice
        inputs, self._spec = config.model_inputs, config.spec
        self._config, self._moves, self._inputs, self._lags = config.advice, config.moves, inputs, lags
        self._columns = [inputs.index(move.tag) for move in self._moves]
        self._low, self._high = np.array([move.limits for move in self._moves]).T
        self.rebuild((), ())

    def learn(self, example: Example) -> None:
        self.response.learn(example)

    def rebuild(self, examples: Sequence[Example], resets: Sequence[int]) -> None:
        levers = [Lever(at, move.gain, move.dead_time) for at, move in zip(self._columns, self._moves, strict=True)]
        self.response = Response(levers, self._lags)
        for example in examples:
            self.learn(example)
        for time in resets:
            self.reset_bias(time)

    def reset_bias(self, time: int) -> None:
        self.response.reset_bias(time)

    def findings(self) -> tuple[MoveFinding, ...]:
        """For each setpoint, what the results so far say of it."""
        if (fit := self.response.fit()) is None:
            return tuple(MoveFinding(move.tag, move.gain, move.dead_time) for move in self._moves)
        return tuple(map(find, self._moves, fit.evidence, self.response.checks))

    def outlook(self, situation: Situation) -> Outlook:
        verdicts = _Verdicts(situation.status, situation.reasons)
        current = self._read_setpoints(situation, verdicts)
        verdicts.status[verdicts.status != GOOD] = BAD  # only a good forecast moves a setpoint
        target = self._read_target(situation, verdicts)
        blank = Outlook.blank(situation.sensor, situation.times, current, target, verdicts.reasons)
        fit = None if situation.warming_up else self.response.fit()
        if fit is None:
            verdicts.withhold(True, Reason(AdviceCause.TOO_FEW_PAIRED))
            return blank
        objections = tuple(each.objection for each in self.findings() if each.objection)
        if objections:
            verdicts.reasons.fill(objections)  # before all else, since a closed loop must drop on them
            return blank
        quality, rows = self._quality_dosed(situation, current, verdicts), len(current)
        aim = np.column_stack([target, target])
        if self._config.target is None and self._spec:
            aim = backed_off(self._spec, np.full(rows, fit.error), self._config.risk)
        deadband = self._deadband(fit)
        return replace(
            blank,
            withheld=verdicts.status == BAD,
            quality=quality,
            aim=aim,
            deadband=np.full(rows, deadband),
            slopes=np.tile(fit.slopes[self._columns], (rows, 1)),
            reach=np.tile(self._reach(), (rows, 1, 1)),
            edges=np.full(blank.edges.shape, Edge.UNTESTED, np.int8),
            decimals=np.full(rows, min(max(-math.floor(math.log10(deadband or fit.error or 1)), 0), _MOST_DECIMALS)),
            dead_time=np.full(rows, round(fit.dead_times[self._columns].max())),
        )

    def _read_setpoints(self, situation: Situation, verdicts: _Verdicts) -> Floats:
        faults = situation.faults[:, self._columns]
        unsound = faults.astype(bool) & (faults != InputFault.OUTSIDE_WHAT_WAS_LEARNED)
        for at, move in enumerate(self._moves):
            for fault in set(faults[unsound[:, at], at]):
                why = Reason(AdviceCause.SETPOINT_UNREADABLE, (move.tag,)), Reason(fault, (move.tag,))
                verdicts.withhold(faults[:, at] == fault, *why)
        return np.where(unsound, np.nan, situation.current[:, self._columns])

    def _read_target(self, situation: Situation, verdicts: _Verdicts) -> Floats:
        if not isinstance(tag := self._config.target, str):
            return np.full(len(situation.times), np.nan if tag is None else tag)
        target = np.full(len(situation.times), np.nan) if situation.target is None else situation.target
        limits = self._config.target_limits
        assert limits, "the config demands them with a tag"
        outside = (target < limits[0]) | (target > limits[1])
        verdicts.withhold(np.isnan(target), Reason(AdviceCause.TARGET_UNREADABLE, (tag,)))
        verdicts.withhold(outside, Reason(AdviceCause.TARGET_OUTSIDE_LIMITS, (tag,), limits))
        return np.where(outside, np.nan, target)

    def _quality_dosed(self, situation: Situation, current: Floats, verdicts: _Verdicts) -> Floats:
        """The advice's model may lean on an input that the forecast hardly uses, so it weighs each fault anew."""
        quality, missed = self.response.dosed(situation.profiles, current, situation.faults.astype(bool))
        for start, end in runs(missed) if missed.any() else ():
            if tags := tuple(self._inputs[column] for column in np.flatnonzero(missed[start]).tolist()):
                rows = np.zeros(len(missed), bool)
                rows[start:end] = True
                verdicts.withhold(rows, Reason(AdviceCause.INPUT_IN_DOUBT, tags))
        verdicts.withhold(~np.isfinite(quality), Reason(AdviceCause.ADVICE_MODEL_FAILED))
        return quality

    def _deadband(self, fit: ResponseFit) -> float:
        if self._config.deadband is not None:
            return self._config.deadband
        finest = (abs(fit.slopes[self._columns]) * [Setpoint.of(move).quantum for move in self._moves]).min()
        narrowest, widest = (share * fit.error for share in _DEADBAND)
        return max(min(_JITTERS * fit.jitter, widest), narrowest, float(finest))

    def _reach(self) -> Floats:
        """How far down and up each setpoint may go: to its limits only once results have confirmed its moves."""
        tested = self.response.tested_setpoints.clip(self._low, self._high)
        confirmed = [check.confirmed for check in self.response.checks]
        finest = [move.resolution or 0 for move in self._moves]
        down, up = np.maximum(_UNCONFIRMED_REACH * np.array([tested - self._low, self._high - tested]), finest)
        return np.where(confirmed, [self._low, self._high], [tested - down, tested + up]).T
