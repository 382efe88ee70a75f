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
from tagcast.models.online.splitting import parts_after
from tagcast.models.online.training.features import Newest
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

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        rest = self._inner.predict(times, self._blanked(profiles))
        return self._stated_part(profiles) + self._bounded(rest)

    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        parts = np.zeros(after.shape[:2])
        changes = self._process.parts(after) - self._process.parts(before)
        parts[:, self._process.inputs] = changes * self._terms
        if len(self._inner.inputs):
            start, end = self._blanked(before), self._blanked(after)
            inner = self._inner.split(times, start, end)
            parts[:, self._inner.inputs] += parts_after(self._bounded, self._inner.predict(times, end), inner)
        return parts[:, self.inputs]

    @property
    def inputs(self) -> Indices:
        return np.union1d(self._process.inputs[self._terms], self._inner.inputs)

    @property
    def bias(self) -> float:
        return self._inner.bias

    def rules(self, names: Sequence[str], to_lab: Callable[[Floats], Floats]) -> list[str]:
        return self._inner.rules(names, to_lab)

    def _stated_part(self, profiles: Floats) -> Floats:
        return self._process.parts(profiles) @ self._terms

    def _blanked(self, profiles: Floats) -> Floats:
        """The profiles without the stated inputs."""
        others = profiles.copy()
        others[:, self._stated] = 0.0
        return others

    def _bounded(self, rest: Floats) -> Floats:
        span = self._high - self._low
        return rest.clip(self._low - span, self._high + span)

    def _rest(self, window: TrainingSet) -> TrainingSet:
        profiles = window.profiles()
        part, others = self._stated_part(profiles), self._blanked(profiles)
        return with_values(window.with_profiles(others), window.values - part, window.reported - part)
