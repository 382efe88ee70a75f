"""Why a forecast is what it is, and why it moved: parts that sum to it exactly."""

from dataclasses import dataclass

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.models.online import Learner
from tagcast.wording.insight import movement_sentence


@dataclass(frozen=True, slots=True)
class PartsBlock:
    """The parts of the forecasts for a stretch of ticks, a row per tick. All are NaN where there is no forecast."""

    times: Times
    value: Floats
    base: Floats  # the mean of the results learned
    labs: Floats  # what the recent results add: the forecast with every input at its mean, less `base`
    inputs: Floats  # a column per input: what it adds by not being at its mean


@dataclass(frozen=True, slots=True)
class Movement:
    """Why the forecast changed between two ticks. `labs` and the inputs' parts sum to `change`."""

    since: int
    until: int
    change: float
    labs: float  # from the results that arrived, and from a change of grade
    inputs: tuple[tuple[str, float], ...]  # each input's part, largest first
    new_results: int
    grade_changed: bool

    @property
    def sentence(self) -> str:
        span = self.until - self.since
        return movement_sentence(self.change, span, self.inputs, self.labs, self.new_results, self.grade_changed)


def split_forecasts(learner: Learner, times: Times, profiles: Floats, value: Floats) -> PartsBlock:
    """Splits the forecasts `value` that were made from these profiles."""
    results = learner.training_set
    if len(results):
        base = np.full(len(times), learner.to_lab(results.values).mean())
        usual = results.present.mean(axis=0)[None, :, None].repeat(results.columns, axis=2)
        inputs = learner.split(times, usual, profiles)
    else:  # a new grade starts from the last lab of any
        base, inputs = value.copy(), np.zeros(profiles.shape[:2])
    base[np.isnan(value)], inputs[np.isnan(value)] = np.nan, np.nan
    return PartsBlock(times, value, base, value - base - inputs.sum(axis=1), inputs)


def split_movement(
    learner: Learner,
    names: tuple[str, ...],
    times: Times,
    profiles: Floats,
    change: float,
    *,
    new_results: int,
    grade_changed: bool,
) -> Movement:
    """`times` and `profiles` are those of the two ticks. Today's models weigh the inputs; the rest is the labs'."""
    parts = np.zeros(len(names))
    if len(learner.training_set):
        parts = learner.split(times[1:], profiles[:1], profiles[1:])[0]
    order = np.argsort(-abs(parts), kind="stable").tolist()
    inputs = tuple((names[index], float(parts[index])) for index in order if parts[index])
    return Movement(
        int(times[0]), int(times[1]), change, change - float(parts.sum()), inputs, new_results, grade_changed
    )
