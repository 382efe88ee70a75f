"""The response as it stands after the newest lab result."""

import copy
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Example, Floats
from tagcast.models.response.evidence import Lever
from tagcast.models.response.filters import Mask, biases, filled, since_last_shift
from tagcast.models.response.fit import FEWEST, ResponseFit, fit_response
from tagcast.models.response.monitor import MoveCheck, check_moves

_WINDOW = 600  # results that a fit sees
_RECENT = 100  # results that the bias sees
_REFIT_EVERY = 16  # results, on average; more often while there are few
_DONE_WITHOUT = 20  # results over which an input has stood still, before the bias has taken its place
_MATERIAL = 0.5  # of the model's error: an input that moves the quality by less is not rested on


@dataclass(frozen=True, slots=True)
class _Standing:
    """What follows from the fit and from the results since."""

    bias: float
    last_sampled: Floats  # the inputs that the newest sample was made from
    spreads: Floats  # of the inputs, over the latest results
    checks: tuple[MoveCheck, ...]


class Response:
    """All it knows follows from the newest examples, so learning them one by one or all at once is the same.

    >>> response = Response([Lever(column=0, gain=(0.1, 0.4), dead_time=0)], lags=np.array([0, 1]))
    >>> for time, lime in enumerate([9.0, 9.4, 9.1, 9.8, 9.3, 9.9, 9.2, 9.6, 9.0, 9.5]):
    ...     response.learn(Example(time, time, time, 0.2 * lime, np.array([[lime]]), np.nan, {}))
    >>> quality, _ = response.dosed(np.array([[[10.0]]]), np.array([[10.0]]), np.array([[False]]))
    >>> response.fit().slopes.round(2), quality.round(2)
    (array([0.2]), array([2.]))
    """

    def __init__(self, levers: Sequence[Lever], lags: NDArray[np.int64]) -> None:
        self._levers, self._lags = levers, lags
        self._columns = [lever.column for lever in levers]
        self._examples: deque[Example] = deque(maxlen=_WINDOW + _RECENT)
        self._resets: list[int] = []
        self._since_fit = 0
        self._fit: ResponseFit | None = None
        self._standing: _Standing | None = None

    def learn(self, example: Example) -> None:
        if not np.isfinite(example.profile[self._columns]).all():
            return
        self._examples.append(example)
        self._since_fit, self._standing = self._since_fit + 1, None
        # Drawn from the sample time, not counted, so that a rebuild refits at the same results.
        every = min(max(len(self._examples) // 12, 1), _REFIT_EVERY)
        if zlib.crc32(str(example.sampled).encode()) % every == 0 or self._since_fit >= _RECENT:
            self._since_fit, self._fit = 0, None

    def copy(self) -> Self:
        """One that can learn on its own from here."""
        twin = copy.copy(self)
        twin._examples, twin._resets = self._examples.copy(), self._resets.copy()
        return twin

    def reset_bias(self, time: int) -> None:
        """The first result sampled from `time` on starts the bias afresh."""
        self._resets.append(time)
        self._standing = None

    def fit(self) -> ResponseFit | None:
        """None while there are too few results. The methods below need a fit."""
        if self._fit is None and len(self._examples) >= FEWEST:
            examples = list(self._examples)[: len(self._examples) - self._since_fit][-_WINDOW:]
            self._fit = fit_response(_in_order(examples), self._levers, self._lags)
        return self._fit

    @property
    def checks(self) -> tuple[MoveCheck, ...]:
        """By lever, what the results so far say of its moves."""
        return self._stand()[1].checks

    @property
    def tested_setpoints(self) -> Floats:
        """By lever, the value that the newest sample was made with."""
        return self._stand()[1].last_sampled[self._columns]

    def dosed(self, profiles: Floats, setpoints: Floats, doubted: Mask) -> tuple[Floats, Mask]:
        """The quality that material dosed now will have, and the inputs without which that cannot be said.

        `setpoints` has a column per lever. An input that is `doubted`, lost or beyond belief counts as it stood at
        the newest sample. It is missed if it has lately been moving the quality, or would be now.
        """
        fit, standing = self._stand()
        read = np.einsum("rik,ik->ri", profiles, fit.present)
        newest = profiles[:, :, 0]
        doubted = doubted | ~np.isfinite(read) | (newest < fit.low) | (newest > fit.high)
        doubted[:, self._columns] = False
        stakes = np.fmax(standing.spreads, abs(newest.clip(fit.low, fit.high) - standing.last_sampled))
        missed = doubted & (stakes * abs(fit.slopes) > _MATERIAL * fit.error)
        inputs = np.where(doubted, standing.last_sampled, read.clip(fit.low, fit.high))
        inputs[:, self._columns] = setpoints
        return np.asarray(standing.bias + ((inputs - fit.usual) * fit.slopes).sum(axis=1)), missed

    def _stand(self) -> tuple[ResponseFit, _Standing]:
        fit = self.fit()
        assert fit is not None, "too few results"
        if self._standing is None:
            examples = _in_order(self._examples)
            values, sampled = np.array([(each.value, each.sampled) for each in examples]).T
            inputs = np.einsum("rik,ik->ri", np.array([each.profile for each in examples]), fit.past)
            inputs = filled(inputs, fit.usual).clip(fit.low, fit.high)
            reset = max((time for time in self._resets if time <= sampled[-1]), default=sampled[0])
            residuals = (values - (inputs - fit.usual) @ fit.slopes)[sampled >= reset][-_RECENT:]
            bias = float(biases(since_last_shift(residuals, fit.error), fit.blend[None])[0, -1])
            checks = check_moves(values, inputs, self._levers, fit)
            self._standing = _Standing(bias, inputs[-1], inputs[-_DONE_WITHOUT:].std(axis=0), checks)
        return fit, self._standing


def _in_order(examples: Sequence[Example]) -> list[Example]:
    return sorted(examples, key=lambda example: example.sampled)
