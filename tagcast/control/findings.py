"""What the lab results say of each setpoint, beside what the config states."""

import math
import statistics
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from tagcast.config import SensorConfig
from tagcast.control.curve import SetpointCurves
from tagcast.control.move_check import MoveChecker
from tagcast.control.moves import StatedMoves
from tagcast.models.process import Process
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.advice import Objection

_TOLERATED_DEAD_TIME = 2.5  # the factor by which a stated one may be off
_RECENT = 20  # results
_BELIEVED_SPANS = 2  # how far beyond its learned range an input is believed


@dataclass(frozen=True, slots=True)
class MoveFinding:
    """A setpoint's stated and learned response. What the results do not tell is None. Dead times are in ms."""

    tag: str
    stated_gain: tuple[float, float]
    stated_dead_time: int
    gain: float | None = None  # as in the gains table
    gain_low: float | None = None  # its 95% range
    gain_high: float | None = None
    dead_time: int | None = None
    confirmed: bool = False  # the results bear out the advice's moves, so it may take longer ones
    objection: Reason | None = None  # while there is one, advice is withheld


class Review:
    """What follows for a sensor's setpoints from its process model. It holds until the next result."""

    def __init__(self, config: SensorConfig, stated: StatedMoves, process: Process) -> None:
        self.process, self._config = process, config
        self.columns = stated.columns
        times, values, acting = process.history()
        acting = np.where(np.isfinite(acting), acting, process.usual)
        self.interval = float(statistics.median(np.diff(times[-_RECENT:]).tolist()))  # between samples
        self.newest, self.recent_spreads = acting[-1], acting[-_RECENT:].std(axis=0)  # of the inputs
        margin = _BELIEVED_SPANS * (process.high - process.low)
        self.believed = process.low - margin, process.high + margin
        error = process.error * process.scatter_as_learned / process.scatter
        learned = np.log(values) if config.transform else values
        checker = MoveChecker(learned, process.at(acting).steps, self.columns, error, process.bias_gain)
        self.curves = SetpointCurves(process, stated, acting[:, self.columns], checker)
        self._of_gains = self.curves.objections()

    @cached_property
    def objections(self) -> Reasons:
        return tuple(filter(None, map(self._objection, range(len(self.columns)))))

    @cached_property
    def findings(self) -> tuple[MoveFinding, ...]:
        found = []
        for at, move in enumerate(self._config.moves):
            effect, objection = self.process.effects()[self.columns[at]], self._objection(at)
            gain, low, high = astuple(effect.gain) if effect.gain else (None, None, None)
            dead_time = round(effect.dead_time.value) if effect.dead_time else None
            confirmed = self.curves.checks[at].confirmed and objection is None
            found.append(
                MoveFinding(move.tag, move.gain, move.dead_time, gain, low, high, dead_time, confirmed, objection)
            )
        return tuple(found)

    def _objection(self, at: int) -> Reason | None:
        """The whole history comes first, since it can name the right value."""
        move, column, tag = self._config.moves[at], self.columns[at], (self._config.moves[at].tag,)
        if self.process.integrating:
            return Reason(Objection.INTEGRATES, tag)
        # Dead times that differ by less than a tick or two, or a small part of the time between samples, do no harm.
        learned, slack = float(self.process.dead_times[column]), max(self._config.every or 0, self.interval / 20)
        if self._config.every and abs(math.log((learned + slack) / (move.dead_time + slack))) > math.log(
            _TOLERATED_DEAD_TIME
        ):
            shown = self.process.effects()[column].dead_time
            if shown:
                return Reason(Objection.DEAD_TIME_DIFFERS, tag, (shown.value, move.dead_time))
        of_gain, of_moves = self._of_gains[at], self.curves.checks[at].objection
        gain = self.process.effects()[column].free_gain if of_gain else None
        if of_gain and gain:
            return Reason(of_gain, tag, (gain.low, gain.high, *move.gain))
        # Where no sign is stated, a move that does the unexpected is how the curve is learned.
        if of_moves and (move.sign or of_moves == Objection.INPUTS_MISLEAD):
            return Reason(of_moves, tag)
        return None
