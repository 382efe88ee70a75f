"""Says when a lab sample is due: while one taken now could end a doubt, and none is known to be on its way."""

from collections import deque

import numpy as np

from tagcast.arrays import Mask, ReasonRows, Times, runs
from tagcast.reasons import Cause, InputFault, Reasons

_KEPT = 16  # logged samples
_LAB_DELAYS = 2  # after which a result that has not come is no longer waited for
_ENDED_BY_RESULTS = {
    Cause.NO_LAB_YET,
    Cause.WARMING_UP,
    Cause.LABS_OVERDUE,
    Cause.LAB_REPEATS,
    Cause.LAB_HELD,
    Cause.LAB_DISAGREES,
    Cause.LAB_SHIFTED,
    InputFault.STEP,
    InputFault.JUST_BACK,
    InputFault.OUTSIDE_WHAT_WAS_LEARNED,
    InputFault.OUT_OF_LINE,
    # The models give a lost input up after a few results without it.
    InputFault.FROZEN,
    InputFault.STALE,
}
_SAMPLE_IS_OF_NO_USE = {Cause.LINE_STOPPED, Cause.INPUTS_LOST, Cause.GRADE_CHANGING}


class SampleNeed:
    """Knows the samples that the lab has logged and has no value for yet, as a LIMS row with an empty result shows."""

    def __init__(self, lab_delay: int) -> None:
        self._patience = _LAB_DELAYS * lab_delay
        self._logged: deque[tuple[int, int]] = deque(maxlen=_KEPT)  # when each was heard of, and its sample time

    def note_logged(self, sampled: int, now: int) -> None:
        if now - self._patience < sampled <= now and all(sampled != known for _, known in self._logged):
            self._logged.append((now, sampled))

    def is_due(self, times: Times, reasons: ReasonRows, useful_from: Times) -> Mask:
        """For each tick. Only a sample taken from its `useful_from` on can end its doubts."""
        due = np.zeros(len(times), bool)
        for start, end in runs(reasons):
            due[start:end] = _calls_for_a_sample(reasons[start])
        due &= times >= useful_from
        for heard, sampled in self._logged:
            due &= ~((sampled >= useful_from) & (heard <= times) & (times < sampled + self._patience))
        return due


def _calls_for_a_sample(reasons: Reasons) -> bool:
    codes = {reason.code for reason in reasons}
    return bool(codes & _ENDED_BY_RESULTS) and not codes & _SAMPLE_IS_OF_NO_USE
