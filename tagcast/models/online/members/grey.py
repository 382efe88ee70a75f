"""The methods that need no inputs: the last lab, an average of the labs, and GM(1,1) on the last few."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.training.features import Newest
from tagcast.models.online.training.history import LAST, SLOW, TrainingSet
from tagcast.models.papers.gm11 import GM11

GREY_LABS = 6  # GM(1,1) is made for a handful of values


def grey_level(values: list[float]) -> float:
    """GM(1,1)'s next value. An exponential through a few noisy labs overshoots, so it is held inside their range."""
    return min(max(GM11().fit(values).forecast(1).item(), min(values)), max(values))


def latest_labs(window: TrainingSet, count: int) -> tuple[Floats, NDArray[np.int64]]:
    """The values and times of the newest samples, oldest first."""
    rows = np.flatnonzero(window.newest)[-count:]
    return window.values[rows], window.times[rows]


class LastLab(OnlineModel):
    """Repeats the newest result."""

    def __init__(self, window: TrainingSet, keep: int | None = None) -> None:
        self.learn(window)

    def learn(self, window: TrainingSet, newest: Newest | None = None) -> None:
        self._value = window.levels[-1:, LAST].copy()

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        return self._value.repeat(len(times))


class LabAverage(LastLab):
    """A moving average of the results. Where the inputs say little, a blend does well to lean on it."""

    def learn(self, window: TrainingSet, newest: Newest | None = None) -> None:
        self._value = window.levels[-1:, SLOW].copy()


class RollingGrey(OnlineModel):
    """GM(1,1) on the last labs at their true spacing, held inside their range."""

    def __init__(self, window: TrainingSet, keep: int | None = None) -> None:
        self.learn(window)

    def learn(self, window: TrainingSet, newest: Newest | None = None) -> None:
        values, times = latest_labs(window, GREY_LABS)
        self._grey, self._low, self._high = GM11().fit(values, times), values.min(), values.max()

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        values: Floats = self._grey.at(times).clip(self._low, self._high)
        return values
