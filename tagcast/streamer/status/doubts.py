"""Judges each fault of an input by what it can do to the forecast, measured against the band.

Every fault comes down to a size: how far the input may be from what the models are given. The size times the input's
gain is the fault's effect. Faults lower the status while their effects together are a material part of the band.
"""

import math
from dataclasses import dataclass

import numpy as np

from tagcast.arrays import Flags, Floats, Mask, Times
from tagcast.config import SensorConfig
from tagcast.snapshot import SurpriseState
from tagcast.streamer.inputs import Flag, InputReader, Readings
from tagcast.streamer.labs import GradeModels
from tagcast.streamer.status.novelty import LEAST_RESULTS, Novelty
from tagcast.streamer.status.sensitivity import Sensitivity
from tagcast.streamer.status.track_record import TrackRecord
from tagcast.times import DAY, NEVER

MATERIAL = 1.0  # half-widths of the band
_NAMED = 1 / 3  # of that: a smaller effect adds too little to be worth a name
_UNSEEN = 2.5  # standard deviations that an input may be off by while it cannot be read
_JUMP_SHARE = 0.4  # of its size counts, since most jumps are real
# Once results have borne out a step of an input, such as at a new ore pile, steps of that kind are its habit.
_LIKE_A_REAL_STEP, _FAMILIAR_FOR = 2.0, 60 * DAY  # times its size
_VOUCHED = 1.5  # results that agreed with a novel input speak for this many times its novelty
_NOVELTY_EVERY = (32, 8, 1)  # results between updates of what is usual; each needs twenty times as many results


@dataclass(frozen=True, slots=True)
class WeighedFaults:
    """What is wrong with the watched tags, a row per tick and a column per tag."""

    flags: Flags
    material: Mask  # the fault lowers the status

    def __getitem__(self, rows: Times) -> "WeighedFaults":
        return WeighedFaults(self.flags[rows], self.material[rows])


class InputDoubts:
    """Weighs the inputs' faults, and remembers each step until results sampled after it agree."""

    def __init__(self, config: SensorConfig, inputs: InputReader) -> None:
        self._names, self._feeds = inputs.names, inputs.feeds
        anywhere = {move.tag: move.limits for move in config.moves}
        self._steered = np.array([anywhere.get(name, (np.inf, -np.inf)) for name in self._names]).reshape(-1, 2).T
        self._unconfirmed: dict[int, SurpriseState] = {}  # by input
        self._real_steps: dict[int, SurpriseState] = {}  # by input: the largest of late that results have borne out
        self._sensitivity: tuple[GradeModels, int, Sensitivity] | None = None
        self._novelty: tuple[GradeModels, int, Novelty] | None = None

    def follow(self, readings: Readings, models: GradeModels, track_record: TrackRecord) -> Readings:
        """Takes all rows in order. Gives them back with the steps that are still unconfirmed at each."""
        for column, each in list(self._unconfirmed.items()):
            if each.shows_at <= track_record.agreed_from or not (each.net or each.shows_at >= readings.times[0]):
                del self._unconfirmed[column]
                if each.net and track_record.missed_at < each.since:  # the forecast was right all along
                    self._note_real(column, each)
        return self.with_steps(readings, models)

    def with_steps(self, readings: Readings, models: GradeModels | None = None) -> Readings:
        """Marks the unconfirmed steps. New jumps are taken in only if `models` are given."""
        if not self._unconfirmed and readings.is_calm:
            return readings
        all_steps = self._unfamiliar(readings)
        jumped = all_steps.any(axis=0) | readings.returns.any(axis=0)
        if not self._unconfirmed and not jumped.any():
            return readings
        flags, sizes = readings.flags.copy(), readings.sizes.copy()
        for column in sorted({*self._unconfirmed, *np.flatnonzero(jumped).tolist()}):
            steps, returns = all_steps[:, column], readings.returns[:, column]
            starts = np.flatnonzero((steps != 0) | (returns != 0)).tolist()
            for start, end in zip([0, *starts], [*starts, len(steps)], strict=True):
                if models and start < end and (steps[start] or returns[start]):
                    self._note(column, int(readings.times[start]), steps[start], returns[start], models)
                if step := self._unconfirmed.get(column):
                    rows = slice(start, end)
                    _mark(step, readings.times[rows], flags[rows, column], sizes[rows, column])
        return readings.with_faults(flags, sizes)

    def weigh(self, readings: Readings, models: GradeModels, track_record: TrackRecord) -> WeighedFaults:
        """Changes nothing that a later answer depends on."""
        flags, sizes = readings.flags, readings.sizes
        if models.count >= LEAST_RESULTS and len(models.learners[0].training_set) >= LEAST_RESULTS:
            flags, sizes = self._with_novelty(readings, models, track_record)
        faulty = flags.astype(bool)
        if not np.count_nonzero(flags):
            return WeighedFaults(flags, faulty)
        sensitivity = self._sensitivity_of(models)
        if math.isnan(sensitivity.half_width):
            return WeighedFaults(flags, faulty & (self._feeds.any(axis=1) | readings.decisive))
        # A fault with no size of its own leaves the input unknown, and so does one of a calculated input's source.
        unknown = (faulty & ~np.isin(flags, _SIZED)) @ self._feeds
        sizes = sizes * faulty[:, : len(self._names)]
        if unknown.any():
            sizes = np.maximum(sizes, unknown * _UNSEEN * sensitivity.unexplained(readings.lost))
        effects = sizes * sensitivity.gains(sizes.any(axis=0))
        limit = MATERIAL * sensitivity.half_width
        counting = (np.hypot.reduce(effects, axis=1, keepdims=True, initial=0) > limit) & (
            effects >= np.minimum(_NAMED * limit, effects.max(axis=1, keepdims=True, initial=0))
        )
        return WeighedFaults(flags, faulty & ((counting @ self._feeds.T) | readings.decisive))

    @property
    def unconfirmed_steps(self) -> dict[str, SurpriseState]:
        return {self._names[column]: unconfirmed_step for column, unconfirmed_step in self._unconfirmed.items()}

    @property
    def real_steps(self) -> dict[str, SurpriseState]:
        return {self._names[column]: step for column, step in self._real_steps.items()}

    def restore(self, unconfirmed: dict[str, SurpriseState], real_steps: dict[str, SurpriseState]) -> None:
        self._unconfirmed, self._real_steps = (
            {column: stored[name] for column, name in enumerate(self._names) if name in stored}
            for stored in (unconfirmed, real_steps)
        )

    def _note_real(self, column: int, step: SurpriseState) -> None:
        known = self._real_steps.get(column)
        if not known or abs(step.net) > abs(known.net) or step.since > known.since + _FAMILIAR_FOR:
            self._real_steps[column] = step

    def _unfamiliar(self, readings: Readings) -> Floats:
        """The steps, without those that are like one that was real."""
        steps = readings.steps.copy()
        for column, real in self._real_steps.items() if steps.any() else ():
            alike = abs(steps[:, column]) <= _LIKE_A_REAL_STEP * abs(real.net)
            steps[alike & (readings.times <= real.since + _FAMILIAR_FOR), column] = 0
        return steps

    def _note(self, column: int, time: int, step: float, returned: float, models: GradeModels) -> None:
        """A step back undoes a step, once both have passed through the lags."""
        before = self._unconfirmed.get(column, SurpriseState(NEVER, 0.0, 0.0, time))
        passing = max(
            abs(before.net + step), abs(returned), abs(before.net), before.passing * (time <= before.shows_at)
        )
        shows_at = time + self._sensitivity_of(models).response_time(column)
        self._unconfirmed[column] = SurpriseState(shows_at, float(before.net + step), float(passing), before.since)

    def _with_novelty(self, readings: Readings, models: GradeModels, track_record: TrackRecord) -> tuple[Flags, Floats]:
        count, novelty = len(self._names), self._novelty_of(models)
        flags, sizes = readings.flags, readings.sizes
        values = models.filled(np.where(readings.lost, np.nan, readings.current))
        steered = (values >= self._steered[0]) & (values <= self._steered[1])
        for flag, measure in (
            (Flag.OUTSIDE_WHAT_WAS_LEARNED, novelty.outside),
            (Flag.OUT_OF_LINE, novelty.out_of_line),
        ):
            if not (found := measure(values)).any():
                continue
            novel = (found != 0) & ~steered & ~readings.lost
            if track_record.agreeing:
                seen = measure(models.filled(np.array([models.present_values(each) for each in track_record.agreeing])))
                novel &= ~((found[:, None] * seen > 0) & (abs(found[:, None]) <= _VOUCHED * abs(seen))).all(axis=1)
            flags, sizes = flags.copy(), np.where(novel, np.maximum(sizes, abs(found)), sizes)
            flags[:, :count][novel & (flags[:, :count] == Flag.OK)] = flag
        return flags, sizes

    def _sensitivity_of(self, models: GradeModels) -> Sensitivity:
        if not self._sensitivity or self._sensitivity[:2] != (models, models.count):
            self._sensitivity = models, models.count, Sensitivity(models.learners[0])
        return self._sensitivity[2]

    def _novelty_of(self, models: GradeModels) -> Novelty:
        """From the results up to a round count, so that it is the same after a restart."""
        seen = models.learners[0].training_set.present
        spare = models.count % next(every for every in _NOVELTY_EVERY if len(seen) >= every * LEAST_RESULTS)
        if not self._novelty or self._novelty[:2] != (models, models.count - spare):
            self._novelty = models, models.count - spare, Novelty(seen[: len(seen) - spare])
        return self._novelty[2]


_SIZED = np.array([Flag.STEP, Flag.JUST_BACK, Flag.OUTSIDE_WHAT_WAS_LEARNED, Flag.OUT_OF_LINE])


def _mark(step: SurpriseState, times: Times, flags: Flags, sizes: Floats) -> None:
    """Fills one input's rows in place. Any other fault that it has keeps its name."""
    size = np.maximum(abs(step.net), np.where(times <= step.shows_at, step.passing, 0))
    np.maximum(sizes, _JUMP_SHARE * size, out=sizes)
    flags[(size > 0) & (flags == Flag.OK)] = Flag.STEP if step.net else Flag.JUST_BACK
