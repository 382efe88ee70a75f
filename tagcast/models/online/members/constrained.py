"""Makes any method obey what an engineer has stated.

A stated input is taken away from the method. It acts through the process model, which obeys by itself, and the method
learns what that leaves. Any blend of such members obeys too.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.member import Method
from tagcast.models.online.members.process import process_model_of
from tagcast.models.online.training.features import Newest, Profiles
from tagcast.models.online.training.history import TrainingSet, with_values
from tagcast.models.process import Setup

_TAIL = 64  # results that a model may look back on while it learns one


class ConstrainedModel(OnlineModel):
    """The stated inputs' part of the forecast, and an inner model of the rest."""

    def __init__(self, window: TrainingSet, keep: int | None, *, method: Method, setup: Setup) -> None:
        self._stated = np.array(setup.firm_inputs, np.intp)
        self._process = process_model_of(window, keep, setup)
        self._terms = np.isin(self._process.inputs, self._stated)
        rest = self._rest(window)
        self._inner = method.fit(rest, keep)
        self._low, self._high = float(rest.values.min()), float(rest.values.max())  # of what it has learned

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        rest = self._rest(window[-_TAIL - newest.unseen :])
        self._inner.learn(rest, Newest(rest))
        self._low, self._high = min(self._low, rest.values[-1]), max(self._high, rest.values[-1])

    def predict(self, times: NDArray[np.int64], profiles: Profiles) -> Floats:
        part, others = self._split(profiles.raw)
        span = self._high - self._low
        values: Floats = part + self._inner.predict(times, Profiles(others)).clip(self._low - span, self._high + span)
        return values

    @property
    def inputs(self) -> Indices:
        return np.union1d(self._process.inputs[self._terms], self._inner.inputs)

    @property
    def bias(self) -> float:
        return self._inner.bias

    def rules(self, names: Sequence[str], to_lab: Callable[[Floats], Floats]) -> list[str]:
        return self._inner.rules(names, to_lab)

    def _split(self, profiles: Floats) -> tuple[Floats, Floats]:
        """The stated inputs' part of the lab, and the profiles with those inputs blanked."""
        others = profiles.copy()
        others[:, self._stated] = 0.0
        return self._process.parts(profiles) @ self._terms, others

    def _rest(self, window: TrainingSet) -> TrainingSet:
        part, others = self._split(window.profiles())
        return with_values(window.with_profiles(others), window.values - part, window.reported - part)
