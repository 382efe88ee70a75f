"""The errors of several runs on the same lab results, and how far they differ."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tagcast.events import LabResult
from tagcast.models.base import Floats
from tagcast.models.insight.error_ratio import FEWEST, NEGLIGIBLE, ratio_range, rmse


@dataclass(frozen=True)
class Difference:
    """One RMSE over another, less 1: below 0 is better. `low` and `high` are its 95% range, or NaN if too few."""

    share: float
    low: float
    high: float

    @classmethod
    def between(cls, ours: Floats, theirs: Floats) -> "Difference":
        if len(ours) and np.array_equal(ours, theirs):
            return cls(0.0, 0.0, 0.0)
        reference = rmse(theirs)
        share = rmse(ours) / reference - 1 if reference else math.inf
        low, high = ratio_range(ours, theirs) if len(ours) >= FEWEST else (math.nan, math.nan)
        return cls(share, low - 1, high - 1)

    @property
    def kind(self) -> Literal["better", "worse", "same", "too-few"]:
        if math.isnan(self.low):
            return "too-few"
        if self.low <= 0 <= self.high or abs(self.share) < NEGLIGIBLE:
            return "same"
        return "better" if self.share < 0 else "worse"

    @property
    def words(self) -> str:
        kinds = {"same": "no clear difference", "too-few": "too few results to tell"}
        return kinds.get(self.kind, self.kind)

    @property
    def range_text(self) -> str:
        if math.isnan(self.low):
            return "-"
        return f"{self.low:+.0%} " + (f"to {self.high:+.0%}" if math.isfinite(self.high) else "or more")


def shared_results(runs: Iterable[Iterable[LabResult]], horizon: int) -> list[list[LabResult]]:
    """Each run's own copy of the results that every run learned and had a forecast for, in time order."""
    usable = [{each.sampled: each for each in run if _was_forecast(each, horizon)} for run in runs]
    times = sorted(set(usable[0]).intersection(*usable))
    return [[run[time] for time in times] for run in usable]


def errors_of(results: Sequence[LabResult], horizon: int) -> Floats:
    return np.array([each.value - each.issued[horizon].value for each in results])


def _was_forecast(result: LabResult, horizon: int) -> bool:
    issued = result.issued.get(horizon)
    return result.state == "learned" and issued is not None and math.isfinite(issued.value + issued.last_lab)
