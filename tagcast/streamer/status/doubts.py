"""Judges each fault of an input by what it can do to the forecast, measured against the band.

Every fault comes down to a size: how far the input may be from what the models are given. The size times the input's
gain is the fault's effect, and to that comes the effect that the results leave open. Faults lower the status while
their effects together are a material part of the band.
"""

import math
from dataclasses import dataclass

import numpy as np

from tagcast.arrays import Flags, Floats, Mask
from tagcast.config import SensorConfig
from tagcast.streamer.inputs import Flag, InputReader, Readings
from tagcast.streamer.labs import GradeModels
from tagcast.streamer.status.novelty import LEAST_RESULTS, Novelty
from tagcast.streamer.status.sensitivity import Sensitivity
from tagcast.streamer.status.track_record import AGREEING, TrackRecord

MATERIAL = 1.0  # half-widths of the band
_NAMED = 1 / 3  # of that: a smaller effect adds too little to be worth a name
_UNSEEN = 2.5  # standard deviations that an input may be off by while it cannot be read
_SIZED = (Flag.STEP, Flag.JUST_BACK, Flag.OUTSIDE_WHAT_WAS_LEARNED, Flag.OUT_OF_LINE)
_IS_UNSIZED = np.array([flag not in (Flag.OK, *_SIZED) for flag in Flag])
_VOUCHED = 1.5  # results that agreed with a novel input speak for this many times its novelty
_NOVELTY_EVERY = (32, 8, 1)  # results between updates of what is usual; each needs twenty times as many results


@dataclass(frozen=True, slots=True)
class WeighedFaults:
    """What is wrong with the watched tags, a row per tick and a column per tag."""

    flags: Flags
    material: Mask  # the fault lowers the status

    def __getitem__(self, rows: Mask) -> "WeighedFaults":
        return WeighedFaults(self.flags[rows], self.material[rows])


class InputDoubts:
    """Weighs the inputs' faults. It changes nothing that a later answer depends on."""

    def __init__(self, config: SensorConfig, inputs: InputReader) -> None:
        self._names = inputs.names
        self._feeds = inputs.feeds.astype(np.float32)  # with hundreds of inputs, a product of booleans is slow
        anywhere = {move.tag: move.limits for move in config.moves}
        self._steered = np.array([anywhere.get(name, (np.inf, -np.inf)) for name in self._names]).reshape(-1, 2).T
        stated = [name for name, known in config.known.items() if known.gain]
        self._has_stated_gain = np.isin(self._names, stated)
        self._sensitivity: tuple[GradeModels, int, Sensitivity] | None = None
        self._confirmed: tuple[GradeModels, TrackRecord, Floats] | None = None
        self._novelty: tuple[GradeModels, int, Novelty] | None = None

    def weigh(self, readings: Readings, models: GradeModels, track_record: TrackRecord) -> WeighedFaults:
        flags, sizes, untested = self._with_novelty(readings, models, track_record)
        faulty = flags.astype(bool)
        if not np.count_nonzero(flags):
            return WeighedFaults(flags, faulty)
        sensitivity = self.sensitivity(models)
        if math.isnan(sensitivity.half_width):
            return WeighedFaults(flags, faulty & (self._feeds.any(axis=1) | readings.decisive))
        # A fault with no size of its own leaves the input unknown, and so does one of a calculated input's source.
        unknown = _IS_UNSIZED[flags] @ self._feeds > 0
        sizes = sizes * faulty[:, : len(self._names)]
        if unknown.any():
            sizes = np.maximum(sizes, unknown * _UNSEEN * sensitivity.unexplained(readings.lost))
        untested = untested * faulty[:, : len(self._names)] * sensitivity.half_width
        effects = np.hypot(sizes * sensitivity.gains(sizes.any(axis=0)), untested)
        limit = MATERIAL * sensitivity.half_width
        counting = (np.hypot.reduce(effects, axis=1, keepdims=True, initial=0) > limit) & (
            effects >= np.minimum(_NAMED * limit, effects.max(axis=1, keepdims=True, initial=0))
        )
        return WeighedFaults(flags, faulty & ((counting @ self._feeds.T > 0) | readings.decisive))

    def _with_novelty(
        self, readings: Readings, models: GradeModels, track_record: TrackRecord
    ) -> tuple[Flags, Floats, Floats]:
        """The flags and sizes with what no result has met, and each input's untested effect in half-widths."""
        nothing_novel = readings.flags, readings.sizes, np.zeros(readings.sizes.shape)
        if min(models.count, len(models.learners[0].training_set)) < LEAST_RESULTS:
            return nothing_novel
        novelty, since = self._novelty_of(models)
        values = models.filled(np.where(readings.lost, np.nan, readings.current))
        confirmed = self._confirmed_of(models, track_record)
        if not np.count_nonzero(readings.flags) and novelty.is_familiar(np.concatenate([values, confirmed])):
            return nothing_novel
        flags, sizes = readings.flags.copy(), readings.sizes
        input_flags = flags[:, : len(self._names)]
        is_judged = ~readings.lost & ~((values >= self._steered[0]) & (values <= self._steered[1]))
        for flag, measure in (
            (Flag.OUTSIDE_WHAT_WAS_LEARNED, novelty.outside),
            (Flag.OUT_OF_LINE, novelty.out_of_line),
        ):
            found = measure(values)
            novel = (found != 0) & is_judged
            if track_record.agreeing and novel.any():
                vouched = measure(confirmed)
                novel &= ~((found[:, None] * vouched > 0) & (abs(found[:, None]) <= _VOUCHED * abs(vouched))).all(
                    axis=1
                )
            sizes = np.where(novel, np.maximum(sizes, abs(found)), sizes)
            input_flags[novel & (input_flags == Flag.OK)] = flag
        # A new value needs two results, as the first may precede its effect. For the usual value, one will do.
        gaps = abs(values[:, None] - confirmed)
        moves = np.clip(abs(values - novelty.usual), gaps.min(axis=1), gaps.max(axis=1))
        results, latest = models.learners[0].training_set, np.s_[-1 - since :, : len(self._names)]
        untested = moves / novelty.tested_moves(results.present[latest], results.lost[latest])
        untested[~is_judged | self._has_stated_gain] = 0
        input_flags[(untested > MATERIAL) & (input_flags == Flag.OK)] = Flag.OUTSIDE_WHAT_WAS_LEARNED
        return flags, sizes, untested

    def sensitivity(self, models: GradeModels) -> Sensitivity:
        if not self._sensitivity or self._sensitivity[:2] != (models, models.count):
            self._sensitivity = models, models.count, Sensitivity(models)
        return self._sensitivity[2]

    def _confirmed_of(self, models: GradeModels, track_record: TrackRecord) -> Floats:
        """The inputs of the last results that agreed with their forecasts, or else of the newest."""
        if not self._confirmed or self._confirmed[:2] != (models, track_record):
            values = models.learners[0].training_set.present[-AGREEING:, : len(self._names)]
            if track_record.last_agreeing:
                values = models.filled(np.array([models.present_values(each) for each in track_record.last_agreeing]))
            self._confirmed = models, track_record, values
        return self._confirmed[2]

    def _novelty_of(self, models: GradeModels) -> tuple[Novelty, int]:
        """From the results up to a round count, so that it is the same after a restart. And how many came since."""
        results = models.learners[0].training_set
        since = models.count % next(every for every in _NOVELTY_EVERY if len(results) >= every * LEAST_RESULTS)
        if not self._novelty or self._novelty[:2] != (models, models.count - since):
            rows, inputs = slice(len(results) - since), slice(len(self._names))
            novelty = Novelty(results.present[rows, inputs], results.lost[rows, inputs], models.misses[rows])
            self._novelty = models, models.count - since, novelty
        return self._novelty[2], since
