"""The process model as a streaming method."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.training.features import Newest, Profiles
from tagcast.models.online.training.history import TrainingSet
from tagcast.models.process import Results, Setup, fit_model


def results_of(window: TrainingSet) -> Results:
    """The values are as reported, but for wild ones: pulling each towards its forecast would flatten a curve."""
    usable = ~window.retired[-1] & ~window.lost.all(axis=0)
    low, high = window.values.min(), window.values.max()
    values = window.reported.clip(low - (high - low) / 2, high + (high - low) / 2)
    return Results(window.times, window.profiles(), values, window.trust, usable)


class ProcessMember(OnlineModel):
    """Forecasts with the process model."""

    def __init__(self, window: TrainingSet, keep: int | None = None, *, setup: Setup) -> None:
        self.model = fit_model(results_of(window), setup, keep)

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        self.model.learn(newest.time, newest.raw[0], float(window.reported[-1]), newest.trust)

    def predict(self, times: NDArray[np.int64], profiles: Profiles) -> Floats:
        return self.model.predict(times, profiles.raw)

    @property
    def inputs(self) -> Indices:
        return self.model.inputs

    @property
    def bias(self) -> float:
        return self.model.bias
