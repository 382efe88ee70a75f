"""What every streaming model offers to the learner that runs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.online.splitting import split_by_probing
from tagcast.models.online.training.features import FeatureScaler, Newest
from tagcast.models.online.training.history import TrainingSet


class OnlineModel(ABC):
    """A fitted method. Its constructor is its fit, and a window always ends with the newest result."""

    @abstractmethod
    def learn(self, window: TrainingSet, newest: Newest) -> None:
        """Takes in the window's last row, which is `newest`."""

    @abstractmethod
    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        """The lab's value for samples taken at `times`. It changes nothing."""

    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        """The part of each of `inputs` in the change of the forecast from the one profile `before` to each `after`.

        A model that can work the parts out directly is many times quicker.
        """
        return split_by_probing(partial(self.predict, times), before, after, self.inputs)

    @property
    def inputs(self) -> Indices:
        """The inputs that it uses."""
        return np.zeros(0, np.intp)

    @property
    def bias(self) -> float:
        """The part of the lab that its inputs do not explain. NaN if it does not track one."""
        return math.nan

    def rules(self, names: Sequence[str], to_lab: Callable[[Floats], Floats]) -> list[str]:
        """A line for each regime that it has found, given the inputs' names."""
        return []


class ScaledModel(OnlineModel):
    """A model that sees its inputs through a scaler."""

    scaler: FeatureScaler

    @property
    def inputs(self) -> Indices:
        return self.scaler.inputs
