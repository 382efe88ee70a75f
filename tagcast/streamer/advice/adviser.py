"""Setpoint advice: the move that brings the material dosed now to target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.config.advice import AdviceConfig
from tagcast.events import STATUSES, Advice
from tagcast.models.base import Example
from tagcast.models.response import Fit, Lever, Response
from tagcast.reasons import Reason
from tagcast.reasons.advice import AdviceCause
from tagcast.streamer.advice.moves import place, share_out
from tagcast.streamer.arrays import Floats, Mask, ReasonRows, Times, reason_rows
from tagcast.streamer.inputs import Flag
from tagcast.streamer.status import BAD, GOOD, UNCERTAIN
from tagcast.times import DAY, MINUTE, to_datetime
from tagcast.wording import describe

DEADBAND = (0.5, 1.0)  # of the model's own error: the narrowest, and the widest when readings are noisy
JITTERS = 3  # the deadband that keeps noise from causing moves
IN_DOUBT = 0.5  # of the move


@dataclass(frozen=True, slots=True)
class Situation:
    """What advice goes by, a row per tick. Columns follow the sensor's inputs."""

    sensor: str
    times: Times
    profiles: Floats  # see models.base.Example
    current: Floats  # each input's last accepted value
    flags: NDArray[np.uint8]  # each input's checks.Flag
    status: NDArray[np.int8]  # of the forecast for now; a stopped line makes it bad
    reasons: ReasonRows
    forecast: Floats
    warming_up: bool
    valid_for: int


@dataclass(frozen=True, slots=True)
class AdviceBlock:
    """The advice for one tag, a row per tick."""

    sensor: str
    tag: str
    times: Times
    current: Floats  # NaN when the tag is bad
    advised: Floats  # NaN when withheld
    status: NDArray[np.int8]  # places in STATUSES
    reasons: ReasonRows
    before: Floats  # the quality of the material dosed now
    after: Floats  # and what it would be with the moves of all tags
    decimals: int  # that are worth showing of those two
    dead_time: int
    valid_for: int

    def __iter__(self) -> Iterator[Advice]:
        numbers = (
            [value if value == value else None for value in column.tolist()] for column in (self.current, self.advised)
        )
        rows = zip(self.times.tolist(), *numbers, self.status, self.reasons, self._expects(), strict=True)
        for time, current, advised, status, reasons, expects in rows:
            until = time + self.valid_for
            yield Advice(time, self.sensor, self.tag, current, advised, STATUSES[status], reasons, expects, until)

    def columns(self) -> dict[str, Any]:
        """The columns of `replay --advice`."""
        return {
            "time": self.times,
            "sensor": [self.sensor] * len(self.times),
            "tag": [self.tag] * len(self.times),
            "current": self.current,
            "advised": self.advised,
            "status": np.array(STATUSES, object)[self.status].tolist(),
            "reason": [describe(each) for each in self.reasons],
            "expects": self._expects(),
            "valid_until": self.times + self.valid_for,
        }

    def _expects(self) -> list[str]:
        due = -(-(self.times + self.dead_time) // MINUTE) % (DAY // MINUTE)
        columns = (self.times, self.current, self.advised, self.before, self.after, due)
        texts, form = [], f".{self.decimals}f"
        for time, current, advised, before, after, minute in zip(*(each.tolist() for each in columns), strict=True):
            if advised != advised:
                texts.append("")
                continue
            move = f"stays at {current:.7g}" if advised == current else f"{current:.7g} to {advised:.7g}"
            quality = f"{before:{form}}" if after == before else f"{before:{form}} to {after:{form}}"
            day = f"{to_datetime(time + self.dead_time):%Y-%m-%d} " if self.dead_time >= DAY else ""
            texts.append(f"{self.tag} {move}: {self.sensor} {quality} by {day}{minute // 60:02}:{minute % 60:02} UTC")
        return texts


class Adviser:
    """Keeps nothing from tick to tick. A move on its way shows in the setpoint itself, so it is not made twice."""

    def __init__(self, config: AdviceConfig, inputs: Sequence[str], lags: Times) -> None:
        self._config, self._moves, self._lags = config, config.moves, lags
        self._columns = [inputs.index(move.tag) for move in self._moves]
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

    def advise(self, situation: Situation) -> list[AdviceBlock]:
        flags = situation.flags[:, self._columns]
        unsound = (flags != Flag.OK) & (flags != Flag.OUTSIDE_WHAT_WAS_LEARNED)
        current = np.where(unsound, np.nan, situation.current[:, self._columns])
        status, reasons = situation.status.copy(), situation.reasons.copy()
        fit = None if situation.warming_up else self.response.fit()
        if situation.warming_up:
            status[:] = BAD  # the forecast's reason says so
        elif fit is None:
            _withhold(status, reasons, np.ones(len(status), bool), Reason(AdviceCause.TOO_FEW_PAIRED))
        for at, move in enumerate(self._moves):
            for flag in np.unique(flags[unsound[:, at], at]).tolist():
                why = Reason(AdviceCause.SETPOINT_UNREADABLE, (move.tag,)), Flag(flag).reason((move.tag,))
                _withhold(status, reasons, flags[:, at] == flag, *why)
        advised = np.full(current.shape, np.nan)
        before = after = np.full(len(status), np.nan)
        if fit:
            before = self.response.dosed(situation.profiles, current)
            _withhold(status, reasons, ~np.isfinite(before), Reason(AdviceCause.ADVICE_MODEL_FAILED))
            advised = self._aim(fit, current, before, status, reasons)
            after = before + np.nansum((advised - current) * fit.slopes[self._columns], axis=1)
        decimals = int(np.clip(-math.floor(math.log10(max(self._deadband(fit), 1e-9))), 0, 6)) if fit else 0
        blocks = []
        for at, move in enumerate(self._moves):
            own_status, own_reasons = status.copy(), reasons.copy()
            outside = Reason(AdviceCause.SETPOINT_OUTSIDE_LIMITS, (move.tag,), move.limits)
            _withhold(own_status, own_reasons, np.isnan(advised[:, at]), outside)
            dead_time = round(fit.dead_times[self._columns].max()) if fit else 0
            blocks.append(
                AdviceBlock(situation.sensor, move.tag, situation.times, current[:, at], advised[:, at], own_status,
                            own_reasons, before, after, decimals, dead_time, situation.valid_for)
            )  # fmt: skip
        return blocks

    def _deadband(self, fit: Fit) -> float:
        if self._config.deadband is not None:
            return self._config.deadband
        finest = min(abs(fit.slopes[at]) * move.quantum for at, move in zip(self._columns, self._moves, strict=True))
        narrowest, widest = (share * fit.error for share in DEADBAND)
        return max(min(JITTERS * fit.jitter, widest), narrowest, float(finest))

    def _aim(self, fit: Fit, current: Floats, quality: Floats, status: NDArray[np.int8], reasons: ReasonRows) -> Floats:
        """The advised values. Adds a reason where the limits keep the target out of reach."""
        gains, deadband = fit.slopes[self._columns], self._deadband(fit)
        low, high = np.array([move.limits for move in self._moves]).T
        # A tag just outside its limits comes back first. One further out is the operator's, and is left alone.
        inside = current.clip(low, high)
        stranded = abs(inside - current) > [move.max_step for move in self._moves]
        start = np.where(stranded, current, inside)
        gap = self._config.target - quality - ((start - current) * gains).sum(axis=1)
        gap = np.where(abs(gap) > deadband, gap, 0)
        change = share_out(self._moves, gains, inside, gap, ~stranded)
        change *= np.where(status == UNCERTAIN, IN_DOUBT, 1)[:, None]
        advised = np.column_stack(
            [
                place(move, current[:, at], (start - current + change)[:, at], move.max_step)
                for at, move in enumerate(self._moves)
            ]
        )
        advised[status == BAD] = np.nan
        pressed = np.where(gap[:, None] * gains > 0, inside >= high, inside <= low).all(axis=1)
        reasons[pressed & (gap != 0) & (status == GOOD)] = reason_rows(1, (Reason(AdviceCause.TARGET_OUT_OF_REACH),))
        return advised


def _withhold(status: NDArray[np.int8], reasons: ReasonRows, rows: Mask, *why: Reason) -> None:
    """The first cause stands."""
    rows = rows & (status != BAD)
    status[rows], reasons[rows] = BAD, reason_rows(1, why)
