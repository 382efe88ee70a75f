"""One sensor's part in the advice: what it expects of the material dosed now, or why it can say nothing."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import BAD, GOOD, Floats, Mask, ReasonRows, Statuses, Times, reason_rows, runs
from tagcast.config import SensorConfig
from tagcast.control.aims import backed_off
from tagcast.control.findings import MoveFinding, Review
from tagcast.control.moves import StatedMoves
from tagcast.control.outlook import Outlook
from tagcast.models.process import Process, SteadyState
from tagcast.reasons import Reason
from tagcast.reasons.advice import AdviceCause
from tagcast.reasons.status import InputFault

# Of the model's error. An aim that keeps a margin from the spec has less room to give away.
_DEADBAND_OF_TARGET, _DEADBAND_OF_SPEC = 0.5, 0.25
_JITTERS, _WIDEST_DEADBAND = 3, 1.25  # with noisy readings it widens, so that noise does not cause moves
_MATERIAL = 0.5  # of the model's error: an input that moves the quality by less is not rested on
_MOST_DECIMALS = 6
_MODEL_FAILED = Reason(AdviceCause.ADVICE_MODEL_FAILED)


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
    process: Process | None  # None while the sensor is warming up
    target: Floats | None = None  # the value of the target's tag, if it has one; NaN where that has a fault


def dosed_now(config: SensorConfig, process: Process, profiles: Floats) -> Floats:
    """The inputs of the material that passes the first setpoint now. Advice and what-if both start from these."""
    inputs = config.model_inputs
    columns = [inputs.index(move.tag) for move in config.moves]
    values = process.dosed(profiles, at=columns[0] if columns else None)
    values[:, columns] = profiles[:, columns, 0]  # a setpoint has no noise to smooth away
    return values


class _Withheld:
    """Which rows get no advice, and why. Only a good forecast moves a setpoint."""

    def __init__(self, status: Statuses, reasons: ReasonRows) -> None:
        self.rows: Mask = status != GOOD
        self.reasons = reasons.copy()

    def add(self, rows: Mask | bool, *why: Reason) -> None:
        """Rows that are withheld already keep their reasons."""
        new = rows & ~self.rows
        if np.count_nonzero(new):
            self.rows[new], self.reasons[new] = True, reason_rows(1, why)


class Adviser:
    """Asks a sensor's process model what its setpoints do.

    It keeps nothing from tick to tick. A move on its way shows in the setpoint itself, so it is not made twice.
    """

    def __init__(self, config: SensorConfig) -> None:
        assert config.advice
        self._config, self._advice = config, config.advice
        self._stated = StatedMoves(config)
        self._columns = self._stated.columns
        self._gain_unknown = Reason(AdviceCause.GAIN_UNKNOWN, tuple(move.tag for move in config.moves))
        self._review: Review | None = None

    def findings(self, process: Process | None) -> tuple[MoveFinding, ...]:
        """For each setpoint, what the results so far say of it."""
        if process is None:
            return tuple(MoveFinding(move.tag, move.gain, move.dead_time) for move in self._config.moves)
        return self._reviewed(process).findings

    def outlook(self, situation: Situation) -> Outlook:
        withheld = _Withheld(situation.status, situation.reasons)
        current = self._read_setpoints(situation, withheld)
        target = self._read_target(situation, withheld)
        process = situation.process
        if process is None:
            withheld.add(True, Reason(AdviceCause.TOO_FEW_PAIRED))
        else:
            review = self._reviewed(process)
            if not review.objections:
                return self._expected(situation, review, current, target, withheld)
            withheld.reasons.fill(review.objections)  # before all else, since a closed loop must drop on them
        return Outlook.blank(situation.sensor, situation.times, current, target, withheld.reasons)

    def _expected(
        self, situation: Situation, review: Review, current: Floats, target: Floats, withheld: _Withheld
    ) -> Outlook:
        process, columns = review.process, self._columns
        steady = process.at(self._dosed(situation, review, current, withheld))
        withheld.add(~np.isfinite(steady.quality), _MODEL_FAILED)
        if self._advice.target is None:
            aim, by_margin = self._inside_spec(process, steady)
        else:
            aim, by_margin = target[:, None].repeat(2, axis=1), np.zeros(current.shape)
        slopes, added = steady.slopes[:, columns] + by_margin, steady.added_slopes[:, columns] + by_margin
        added[np.isnan(added)] = 0
        slopes, reach, edges = review.curves.usable(current, slopes, steady.slope_deviations[:, columns], added)
        if not review.curves.turn:
            withheld.add(np.asarray(~slopes.any(axis=1)), self._gain_unknown)

        decimals = min(max(-math.floor(math.log10(_DEADBAND_OF_TARGET * process.error)), 0), _MOST_DECIMALS)
        return Outlook(
            sensor=situation.sensor,
            times=situation.times,
            withheld=withheld.rows,
            reasons=withheld.reasons,
            current=current,
            quality=steady.quality,
            target=target,
            aim=aim,
            deadband=self._deadband(process, steady.quality, slopes),
            slopes=slopes,
            by_margin=np.where(slopes, by_margin, 0),
            curvatures=steady.curvatures[:, columns],
            reach=reach,
            edges=edges,
            decimals=np.full(len(target), decimals),
            dead_time=np.full(len(target), round(self._dead_time(process))),
        )

    def _reviewed(self, process: Process) -> Review:
        if self._review is None or self._review.process is not process:
            self._review = Review(self._config, self._stated, process)
        return self._review

    def _deadband(self, process: Process, quality: Floats, slopes: Floats) -> Floats:
        if self._advice.deadband is not None:
            return np.full(len(quality), self._advice.deadband)
        finest = np.asarray((abs(slopes) * self._stated.quanta).min(axis=1))
        if not self._config.every:  # each heat's amounts are set anyway
            return finest
        narrowest = _DEADBAND_OF_SPEC if self._advice.target is None else _DEADBAND_OF_TARGET
        usual = min(max(_JITTERS * process.jitter, narrowest * process.error), _WIDEST_DEADBAND * process.error)
        scale = quality / process.at(process.usual[None]).quality if self._config.transform else 1.0
        return np.asarray(np.maximum(usual * scale, finest))

    def _dead_time(self, process: Process) -> float:
        return float(process.dead_times[self._columns].max()) if self._config.every else 0.0

    def _read_setpoints(self, situation: Situation, withheld: _Withheld) -> Floats:
        faults, current = situation.faults[:, self._columns], situation.current[:, self._columns]
        if not np.count_nonzero(faults):
            return current
        unsound = faults.astype(bool) & (faults != InputFault.OUTSIDE_WHAT_WAS_LEARNED)
        for at in np.flatnonzero(unsound.any(axis=0)).tolist():
            tag = (self._config.moves[at].tag,)
            for fault in set(faults[unsound[:, at], at]):
                why = Reason(AdviceCause.SETPOINT_UNREADABLE, tag), Reason(fault, tag)
                rows = (faults[:, at] == fault) & (situation.status != BAD)
                withheld.rows[rows] = False  # this says more than the forecast's doubt about the same tag
                withheld.add(rows, *why)
        return np.where(unsound, np.nan, current)

    def _read_target(self, situation: Situation, withheld: _Withheld) -> Floats:
        tag, limits = self._advice.target, self._advice.target_limits
        if not isinstance(tag, str):
            return np.full(len(situation.times), np.nan if tag is None else tag)
        assert limits, "the config demands them with a tag"
        target = np.full(len(situation.times), np.nan) if situation.target is None else situation.target
        outside = (target < limits[0]) | (target > limits[1])
        withheld.add(np.isnan(target), Reason(AdviceCause.TARGET_UNREADABLE, (tag,)))
        withheld.add(outside, Reason(AdviceCause.TARGET_OUTSIDE_LIMITS, (tag,), limits))
        return np.where(outside, np.nan, target)

    def _dosed(self, situation: Situation, review: Review, current: Floats, withheld: _Withheld) -> Floats:
        """The inputs of the material dosed now, with NaN for one that is in doubt, lost or beyond belief.

        The forecast may lean less on such an input than the process model does, so its fault is weighed anew here: it
        withholds advice if it has lately been moving the quality, or would be now.
        """
        process, newest = review.process, situation.profiles[:, :, 0]
        values = dosed_now(self._config, process, situation.profiles)
        low, high = review.believed
        doubted = situation.faults.astype(bool) | ~np.isfinite(values) | (newest < low) | (newest > high)
        doubted[:, self._columns] = False
        if doubted.any():
            stakes = np.fmax(review.recent_spreads, abs(newest.clip(low, high) - review.newest))
            missed = doubted & (stakes * abs(process.at(review.newest[None]).slopes) > _MATERIAL * process.error)
            for start, end in runs(missed):
                tags = tuple(self._config.model_inputs[column] for column in np.flatnonzero(missed[start]))
                rows = np.zeros(len(missed), bool)
                rows[start:end] = bool(tags)
                withheld.add(rows, Reason(AdviceCause.INPUT_IN_DOUBT, tags))
        values = np.where(doubted, np.nan, values.clip(low, high))
        values[:, self._columns] = current
        return values

    def _inside_spec(self, process: Process, steady: SteadyState) -> tuple[Floats, Floats]:
        """The spec, drawn in by what is not known of the material dosed now, and what that adds to the slopes.

        A move that makes the quality less certain widens the margin, which is as bad as a move towards the limit.
        """
        assert self._config.spec, "the config demands one without a target"
        (low, high), mean = self._config.spec, steady.mean
        if self._config.transform:
            low, high = (math.log(end) if end > 0 else -math.inf for end in (low, high))
        # The lab's scatter counts too: results cannot tell it from the product's own quick variation.
        error = np.sqrt(steady.variance + process.scatter_as_learned**2 * (1 + (process.jitter / process.scatter) ** 2))
        aim = backed_off((low, high), error, self._advice.risk)
        nearer = np.where(mean - low < high - mean, 0, 1)
        limit, inside = np.array([low, high])[nearer], aim[np.arange(len(aim)), nearer]
        margin = np.subtract(limit, inside, out=np.zeros(len(aim)), where=np.isfinite(limit) & (aim[:, 0] < aim[:, 1]))
        by_margin = steady.variance_slopes[:, self._columns] * (margin / (2 * error**2))[:, None]
        return (np.exp(aim), by_margin * np.exp(mean)[:, None]) if self._config.transform else (aim, by_margin)
