"""What an engineer knows about an input, and how every member is made to obey it.

An input with a stated sign or gain is taken away from the member. It acts through a straight line whose gain is
estimated within the stated range, and the member learns what that line leaves. Any blend of such members obeys too.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import ModelError
from tagcast.models.base import Floats
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.member import Method
from tagcast.models.online.members.linear import RecursiveRegression
from tagcast.models.online.training.features import Newest, Profiles
from tagcast.models.online.training.history import TrainingSet, with_values

_EARLIEST, _LATEST = 0.85, 1.2  # of a dead time; mixing spreads an effect over about this stretch
_BIAS_GAIN = 0.25  # slow wander of the lab is taken out before gains are estimated
_EMPHASIS = 10.0  # times the usual prior variance, since an engineer would not name an idle input
_REACH = 3.0  # ranges of the lab, beyond which one input does not move the forecast
_LEAST_FOR_REACH = 20  # results
_TAIL = 64  # results that a model may look back on while it learns one
_GRID = np.linspace(0, 1, 64)


@dataclass(frozen=True, slots=True)
class KnownEffect:
    """What is known of one input. `gain` is a range, in the lab's units per unit of the input."""

    sign: Literal["+", "-"] | None = None
    gain: tuple[float, float] | None = None
    dead_time: int | None = None  # before the sample

    def __post_init__(self) -> None:
        if self.sign not in (None, "+", "-"):
            raise ModelError(f"a sign must be '+' or '-', not {self.sign!r}")
        low, high = self.gain_range
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ModelError(f"no gain lies in {self.gain}" + (f" and has the sign {self.sign}" if self.sign else ""))
        if self.dead_time is not None and self.dead_time < 0:
            raise ModelError("a dead time cannot be negative")

    @property
    def gain_range(self) -> tuple[float, float]:
        low, high = self.gain or (-math.inf, math.inf)
        return max(low, 0.0) if self.sign == "+" else low, min(high, 0.0) if self.sign == "-" else high


class Constraints:
    """The known effects of one learner, by input number. `ages` are the profile's edges, counted from the sample."""

    def __init__(self, known: Mapping[int, KnownEffect], ages: NDArray[np.int64], is_log: bool) -> None:
        ranges = {index: effect.gain_range for index, effect in sorted(known.items()) if effect.sign or effect.gain}
        self.inputs = np.array(list(ranges), np.intp)
        self.low, self.high = np.array(list(ranges.values()), float).reshape(-1, 2).T
        self.is_log = is_log
        self._alignments = {
            index: _alignment(ages, effect.dead_time) for index, effect in known.items() if effect.dead_time
        }
        # Before any result, a gain is the middle of its range, or else as near to nothing as is allowed.
        middles = [(low + high) / 2 if math.isfinite(high - low) else 0.0 for low, high in ranges.values()]
        self.first_guess: Floats = np.clip(middles, self.low, self.high)

    def imposed_on(self, method: Method) -> Method:
        if method.period is None and not self.first_guess.any():
            return method  # it uses no input, and a gain of nothing is allowed
        return replace(method, fit=partial(ConstrainedModel, method=method, constraints=self))

    def aligned(self, profiles: Floats) -> Floats:
        """A copy in which each input with a dead time has, in place of its present value, that of a dead time ago."""
        aligned = profiles.copy()
        for index, alignment in self._alignments.items():
            aligned[:, index] = np.vecdot(profiles[:, index, None], alignment)
        return aligned


def _alignment(ages: NDArray[np.int64], dead_time: int) -> Floats:
    """A row for each new column: the mean around the dead time, then the old columns that are not too young.

    Those come nearest first, since models expect the most of a profile's first columns.
    """
    centres, columns = (ages[:-1] + ages[1:]) / 2, len(ages) - 1
    order = np.argsort(np.abs(np.log(centres / dead_time)), kind="stable")
    old_enough = centres >= min(_EARLIEST * dead_time, centres[order[0]])
    around = np.diff(ages.clip(_EARLIEST * dead_time, _LATEST * dead_time)) * old_enough
    rows = np.eye(columns)[order[old_enough[order]]]
    mean = around / around.sum() if around.any() else rows[0]
    return np.vstack([mean, rows, np.tile(mean, (columns, 1))])[:columns]


class ConstrainedModel(OnlineModel):
    """The known inputs' part of the forecast, and an `inner` model of the rest."""

    def __init__(self, window: TrainingSet, keep: int | None, *, method: Method, constraints: Constraints) -> None:
        self._method, self._constraints, self._keep = method, constraints, keep
        self._low, self._high = -math.inf, math.inf  # of what the inner model has learned
        self._fit(window)

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        if self._method.period is None:  # it is never fitted again, so it must follow the inputs' range by itself
            self._fit(window)
            return
        rest = self._rest(window[-_TAIL - int(window.unseen[-1]) :])
        self.inner.learn(rest, Newest(rest))
        self._low, self._high = min(self._low, rest.values[-1]), max(self._high, rest.values[-1])

    def predict(self, times: NDArray[np.int64], profiles: Profiles) -> Floats:
        part, others = self._split(profiles.raw)
        span = self._high - self._low
        values: Floats = part + self.inner.predict(times, Profiles(others)).clip(self._low - span, self._high + span)
        return values

    @property
    def inputs(self) -> NDArray[np.intp]:
        return np.union1d(self._constraints.inputs, self.inner.inputs)

    @property
    def bias(self) -> float:
        return self.inner.bias

    def rules(self, names: Sequence[str], to_lab: Callable[[Floats], Floats]) -> list[str]:
        return self.inner.rules(names, to_lab)

    def _fit(self, window: TrainingSet) -> None:
        constraints, instant = self._constraints, self._method.period is None
        span = float(np.ptp(window.values[-_TAIL:] if instant else window.values))
        self._reach = _REACH * span if span and len(window) >= _LEAST_FOR_REACH else math.inf
        window = window[-_TAIL:] if instant else window
        self._centres = np.median(window.present[-_TAIL:, constraints.inputs, None], axis=0)
        unit = math.exp(np.median(window.values)) if constraints.is_log else 1.0
        self._slopes = np.zeros((len(constraints.inputs), window.columns))
        self._slopes[:, 0] = constraints.first_guess / unit
        if len(constraints.inputs) and not instant:
            self._estimate(window, constraints.low / unit, constraints.high / unit)
        self._slopes[(window.lost.all(axis=0) | window.retired[-1])[constraints.inputs]] = 0.0
        rest = self._rest(window)
        self.inner = self._method.fit(rest, self._keep)
        self._low, self._high = rest.values.min(), rest.values.max()

    def _estimate(self, window: TrainingSet, low: Floats, high: Floats) -> None:
        """Corrects the first guess by a regression on all inputs, and brings each gain into its range."""
        inputs = self._constraints.inputs
        window = self._rest(window).with_profiles(self._constraints.aligned(window.profiles()))
        emphasis = np.ones(window.present.shape[1])
        emphasis[inputs] = _EMPHASIS
        regression = RecursiveRegression(window, self._keep, bias_gain=_BIAS_GAIN, with_labs=False, emphasis=emphasis)
        slopes, covariance = regression.slopes_of(inputs)
        slopes = slopes + self._slopes.ravel()
        for place, summed in enumerate(np.repeat(np.eye(len(inputs)), self._slopes.shape[1], axis=1)):
            link = covariance @ summed
            gain, variance = float(summed @ slopes), float(summed @ link)
            if variance > 0:
                new_gain, new_variance = _truncated(gain, variance, low[place], high[place])
                slopes += link * (new_gain - gain) / variance
                covariance -= np.outer(link, link) * (variance - new_variance) / variance**2
        self._slopes = slopes.reshape(self._slopes.shape)
        gains = self._slopes.sum(axis=1)
        self._slopes[:, 0] += gains.clip(low, high) - gains  # one input's correction may have pushed another out

    def _split(self, profiles: Floats) -> tuple[Floats, Floats]:
        """The known inputs' part of the lab, and the profiles with those inputs blanked."""
        others, inputs = self._constraints.aligned(profiles), self._constraints.inputs
        parts = np.vecdot(others[:, inputs] - self._centres, self._slopes).clip(-self._reach, self._reach)
        others[:, inputs] = 0.0
        return parts.sum(axis=1), others

    def _rest(self, window: TrainingSet) -> TrainingSet:
        part, others = self._split(window.profiles())
        rest = window.with_profiles(others)
        return with_values(rest, window.values - part, window.reported - part) if len(self._slopes) else rest


def _truncated(mean: float, variance: float, low: float, high: float) -> tuple[float, float]:
    """The mean and variance of a normal distribution's part between two bounds, however far out they lie.

    >>> np.round(_truncated(0.0, 1.0, 0.0, math.inf), 1)
    array([0.8, 0.4])
    """
    nearest = min(max(mean, low), high)
    reach = 4 * variance / max(math.sqrt(variance), abs(nearest - mean))  # where nearly all of it lies
    start, end = max(low, nearest - reach), min(high, nearest + reach)
    points = start + (end - start) * _GRID
    weights = np.exp(((nearest - mean) ** 2 - (points - mean) ** 2) / (2 * variance))
    centre = float(np.average(points, weights=weights))
    return centre, float(np.average((points - centre) ** 2, weights=weights))
