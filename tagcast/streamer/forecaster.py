"""From profiles of the inputs to forecasts with their status. Nothing here changes any state."""

import math
from dataclasses import dataclass

import numpy as np

from tagcast.arrays import Floats, Mask
from tagcast.config import SensorConfig
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.inputs import Readings
from tagcast.streamer.labs import WARM_UP, GradeModels, LabProcessor
from tagcast.streamer.status import BAD, Condition, InputDoubts, SampleNeed, TrackRecord, WeighedFaults, assess
from tagcast.times import NEVER

_NO_LAB_YET, _INPUTS_LOST, _MODEL_FAILED = map(Reason, (Cause.NO_LAB_YET, Cause.INPUTS_LOST, Cause.MODEL_FAILED))
_GRADE_CHANGING, _WORSE_THAN_LAST_LAB = Reason(Cause.GRADE_CHANGING), Reason(Cause.WORSE_THAN_LAST_LAB)


@dataclass
class Ticks(Readings):
    """What forecasts are made from, a row per tick. All are of one grade, and no result arrives between them."""

    profiles: Floats  # see models.base.Example
    heats: list[str | None] | None = None
    stage: tuple[GradeModels, Floats] | None = None  # of a batch: the models that forecast, and their profiles
    changing_grade: Mask | bool = False
    doubts: Reasons = ()  # from outside the core, such as a connection's clock skew


class Forecaster:
    """Asks a grade's models, and says whether their answer can be acted on."""

    def __init__(
        self, name: str, config: SensorConfig, watched: list[str], labs: LabProcessor, doubts: InputDoubts
    ) -> None:
        self._name, self._config, self._watched, self._labs, self._doubts = name, config, watched, labs, doubts
        self.sample_need = SampleNeed(config.lab_delay)
        self._track_record: tuple[int, float | None, TrackRecord] | None = None

    def track_record(self, models: GradeModels) -> TrackRecord:
        labs = self._labs
        if not self._track_record or self._track_record[:2] != (labs.revision, models.grade):
            self._track_record = (
                labs.revision,
                models.grade,
                TrackRecord(labs.ledger, models.grade, self._config.lab_delay),
            )
        return self._track_record[2]

    def forecast(
        self, models: GradeModels, ticks: Ticks, horizon: int, faults: WeighedFaults | None = None
    ) -> ForecastBlock:
        """`faults` spares weighing them again."""
        track_record = self.track_record(models)
        blind = _is_blind(ticks.lost, models)
        models, profiles = ticks.stage or (models, ticks.profiles)
        prediction = models.learners[horizon].predict(ticks.times, profiles)
        faults = faults or self._doubts.weigh(ticks, models, track_record)
        last_lab, value = models.last_lab, prediction.value
        if not models.count:  # a grade with no result of its own starts from the last lab of any
            last = self._labs.ledger.last_believed()
            last_lab = last.value if last else math.nan
            value = np.full(len(ticks.times), last_lab)
        failures: list[Condition] = [
            (math.isnan(last_lab), _NO_LAB_YET),
            (blind, _INPUTS_LOST),
            (models.count > 0 and ~np.isfinite(value), _MODEL_FAILED),
        ]
        doubts: list[Condition] = [
            (ticks.changing_grade, _GRADE_CHANGING),
            (track_record.is_overdue(ticks.times), track_record.overdue),
            *[(True, reason) for reason in (*track_record.doubts, *ticks.doubts)],
            (models.is_worse_than_last_lab(horizon), _WORSE_THAN_LAST_LAB),
        ]
        if not math.isnan(last_lab) and not models.is_warm:
            doubts.insert(0, (True, Reason(Cause.WARMING_UP, (), (models.paired, WARM_UP))))
        named = faults.material | blind[:, None]
        running = ticks.running
        if not running.all():
            # Then nothing else matters, unless the stop itself is in doubt.
            failures = [(~running, Reason(Cause.LINE_STOPPED)), *((when & running, why) for when, why in failures)]
            doubts = [(when & running, why) for when, why in doubts]
            named = np.where(running[:, None], named, ticks.decisive)
        status, reasons = assess(faults.flags * named, self._watched, failures, doubts)
        lower, upper, off_spec = prediction.lower, prediction.upper, prediction.off_spec
        sample_due = np.zeros(len(status), bool)
        if np.count_nonzero(status):
            value, lower, upper, off_spec = np.where(status == BAD, np.nan, [value, lower, upper, off_spec])
            shows_at = np.where(named[:, : ticks.shows_at.shape[1]], ticks.shows_at, NEVER)
            useful_from = shows_at.max(axis=1, initial=track_record.last_sampled + 1)
            sample_due = self.sample_need.is_due(ticks.times, reasons, useful_from)
        return ForecastBlock(
            sensor=self._name,
            horizon=horizon,
            times=ticks.times,
            value=value,
            lower=lower,
            upper=upper,
            off_spec=off_spec,
            status=status,
            reasons=reasons,
            sample_due=sample_due,
            valid_for=self._config.valid_for,
            heats=ticks.heats,
            last_lab=last_lab,
            members=prediction.members,
        )


def _is_blind(lost: Mask, models: GradeModels) -> Mask:
    """Whether all inputs are lost, or most of them by number and by influence alike."""
    if not lost.any():
        return np.zeros(len(lost), bool)
    most = (lost.mean(axis=1) > 0.5) & (lost @ models.learners[0].influence() > 0.5)
    return np.asarray(most | lost.all(axis=1))
