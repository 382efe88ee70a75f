"""The members of one model, run side by side and blended."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import FIT_ROWS
from tagcast.models.base import Fitter, Floats
from tagcast.models.online.combination import MemberWeights
from tagcast.models.online.history import LAST, TrainingSet
from tagcast.models.online.known import Constraints
from tagcast.models.online.member import Member, Method

_STANDBY_WEIGHT = 0.02  # the say of a member that has no weight now
_TRACE = 1e-30  # of influence, for an input with a stated gain that has not moved yet


class Ensemble:
    """Runs the members, the last lab first. Unless `weighted`, the second one serves whenever it can."""

    def __init__(
        self,
        methods: Mapping[str, Method],
        inputs: int,
        fitter: Fitter,
        keep: int | None,
        *,
        weighted: bool,
        constraints: Constraints | None = None,
    ) -> None:
        if constraints is not None:
            methods = {name: constraints.imposed_on(method) for name, method in methods.items()}
        self._constraints = constraints
        self.members = {name: Member(method, fitter, keep) for name, method in methods.items()}
        self.weights = np.zeros(len(methods))
        self.influence = np.zeros(inputs)
        fitted = np.array([method.period is not None for method in methods.values()])
        self._weigher = MemberWeights(fitted) if weighted else None
        self._bounds = -math.inf, math.inf

    def learn(self, window: TrainingSet, count: int) -> None:
        for member in self.members.values():
            member.learn(window, count)
        self._settle(window, count)

    def rebuild(self, window: TrainingSet, count: int) -> None:
        for member in self.members.values():
            member.rebuild(window, count)
        self._settle(window, count)

    def ask(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        """A column per member; NaN where it has nothing to say."""
        answers = np.full((len(times), len(self.members)), np.nan)
        for column, member in enumerate(self.members.values()):
            if member.model is not None:
                try:
                    answers[:, column] = member.model.predict(times, profiles)
                except Exception:  # as in learning, a user's own regressor can raise anything
                    continue
        answers[np.isinf(answers)] = np.nan
        np.minimum(np.maximum(answers, self._bounds[0], out=answers), self._bounds[1], out=answers)
        return answers

    def blend(self, answers: Floats) -> Floats:
        """Where a member has no answer the others share its weight, with the last lab as the last resort."""
        silent = np.isnan(answers)
        if not silent.any():
            return answers @ self.weights
        weights = np.where(silent, 0.0, self.weights)
        weights[:, 0] += ~weights.any(axis=1)
        value: Floats = np.vecdot(np.where(silent, 0.0, answers), weights) / weights.sum(axis=1)
        return value

    def _settle(self, window: TrainingSet, count: int) -> None:
        """Works out what holds until the next result."""
        able = np.array([member.model is not None for member in self.members.values()])
        if self._weigher is not None:
            self.weights = self._weigher.weights(window, able, count)
        else:
            self.weights = np.array([1.0] if len(able) == 1 else [not able[1], able[1]], float)
        values = window.values[-FIT_ROWS:]
        last = float(window.levels[-1, LAST])
        low, high = min(float(values.min()), last), max(float(values.max()), last)
        if self._constraints is None:  # constrained models bound themselves, in a way that leaves a stated gain whole
            self._bounds = low - (high - low), high + (high - low)
        self.influence = self._influence(window.retired[-1])

    def _influence(self, retired: NDArray[np.bool_]) -> Floats:
        """Every fitted member has a say, as the weights can turn to it at any time."""
        influence = np.zeros(len(retired))
        for member, weight in zip(self.members.values(), self.weights, strict=True):
            if member.influence is not None:
                influence += (weight + _STANDBY_WEIGHT) * member.influence
        if self._constraints is not None:
            influence[self._constraints.inputs[self._constraints.first_guess != 0]] += _TRACE
        influence[retired] = 0.0
        return influence / (influence.sum() or 1.0)
