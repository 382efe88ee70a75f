"""One model for one horizon. First cut: a ridge regression on the change since the last lab."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Example, Fitter, Floats, Prediction
from tagcast.models.online.summary import MemberSummary, Summary


class Learner:
    def __init__(
        self,
        model: Any,
        inputs: int,
        lags: NDArray[np.int64],
        horizon: int = 0,
        fitter: Fitter | None = None,
        keep_inputs: int | None = None,
    ) -> None:
        self.members: tuple[str, ...] = ("last-lab",) if model == "last-lab" else ("last-lab", "linear")
        self.count = 0
        self._inputs = inputs
        self._examples: deque[Example] = deque(maxlen=300)
        self._last: Example | None = None
        self._slope = np.zeros(inputs * (len(lags) - 1))
        self._margin = np.nan

    def learn(self, example: Example) -> None:
        self._examples.append(example)
        self.count += 1
        self._refit()

    def _refit(self) -> None:
        held = self._examples
        self._last = max(held, key=lambda e: e.sampled)
        y = np.array([e.value for e in held])
        errors = np.abs(y - [e.forecast for e in held])
        if np.isfinite(errors).any():
            self._margin = float(np.nanquantile(errors, 0.9))
        last = np.minimum(np.searchsorted([e.known for e in held], [e.issued for e in held], "right"), range(len(y))) - 1
        if len(self.members) > 1 and (last >= 0).sum() > 10:
            x = np.array([e.profile.ravel() for e in held])
            x, y = np.nan_to_num(x - x[last])[last >= 0], (y - y[last])[last >= 0]
            scale = x.std(axis=0) + 1e-9
            x /= scale
            self._slope = np.linalg.solve(x.T @ x + 50 * np.eye(x.shape[1]), x.T @ y) / scale

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Prediction:
        members = np.full((len(times), len(self.members)), np.nan)
        if self._last is not None:
            members[:] = self._last.value
            change = np.nan_to_num(profiles - self._last.profile).reshape(len(times), len(self._slope))
            members[:, -1] += change @ self._slope
        return Prediction(members[:, -1], self._margin, members, np.zeros((len(times), self._inputs), bool))

    def rebuild(self, examples: Sequence[Example], count: int, resets: Sequence[int] = ()) -> None:
        self._examples.extend(examples)
        self.count = count
        if examples:
            self._refit()

    def reset_bias(self, time: int) -> None:
        """The level is the last lab's, so there is nothing to forget."""

    def summary(self) -> Summary:
        members = tuple(MemberSummary(name, float(name == self.members[-1]), np.nan, False) for name in self.members)
        return Summary(members, (), (None,) * self._inputs, None, 0, 0.0)
