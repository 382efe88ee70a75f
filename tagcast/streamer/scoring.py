"""How the issued forecasts fared, beside repeating the last lab."""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.events import Issued, LabResult


@dataclass(frozen=True)
class Score:
    """Errors are root mean squares over the same samples. NaN where there are none."""

    samples: int
    error: float
    last_lab_error: float
    coverage: float  # the share of results inside the 90% interval

    @property
    def ratio(self) -> float:
        """Below 1 is better than repeating the last lab."""
        return self.error / self.last_lab_error if self.last_lab_error else math.nan


def score(results: Iterable[LabResult], horizon: int = 0) -> Score:
    learned = [each for each in results if each.state == "learned"]
    last_labs = _last_labs(learned, horizon)
    rows = [(each.value, *each.issued[horizon][:3], last_labs[each]) for each in learned if horizon in each.issued]
    table = np.array(rows).reshape(-1, 5)
    lab, forecast, lower, upper, last_lab = table[np.isfinite(table[:, 1] + table[:, 4])].T
    if not len(lab):
        return Score(0, math.nan, math.nan, math.nan)
    inside = ((lower <= lab) & (lab <= upper))[np.isfinite(lower)]
    return Score(
        len(lab),
        float(np.sqrt(np.mean((lab - forecast) ** 2))),
        float(np.sqrt(np.mean((lab - last_lab) ** 2))),
        float(inside.mean()) if len(inside) else math.nan,
    )


@dataclass(frozen=True)
class StageScore:
    """How the forecasts of one stage of a batch fared. The last stage has no `end`."""

    start: int  # the age of the batch
    end: int | None
    samples: int
    error: float
    half_width: float  # of the band, on average
    coverage: float


def score_stages(results: Iterable[LabResult], starts: Sequence[int]) -> tuple[StageScore, ...]:
    """Each batch counts with one forecast from each stage that it reached. A stage with none is left out."""
    learned, scores = [each for each in results if each.state == "learned"], []
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        rows = []
        for result in learned:
            ages = [age for age in result.ages if start <= age < (end or math.inf)]
            rows += [(result.value, *result.issued[age + 1][:3]) for age in ages[-1:]]
        table = np.array(rows).reshape(-1, 4)
        lab, forecast, lower, upper = table[np.isfinite(table).all(axis=1)].T
        if len(lab):
            error, inside = np.sqrt(np.mean((lab - forecast) ** 2)), (lower <= lab) & (lab <= upper)
            half_width = np.mean(upper - lower) / 2
            scores.append(StageScore(start, end, len(lab), float(error), float(half_width), float(inside.mean())))
    return tuple(scores)


def _last_labs(learned: Iterable[LabResult], horizon: int) -> dict[LabResult, float]:
    """For each result, the newest of its grade that was known when its forecast was due.

    The sensor's own last lab passes over a result while that is held. Once believed, it counts here from its arrival.
    """
    arrivals: dict[float, list[int]] = {}  # by grade
    newest: dict[float, list[LabResult]] = {}  # by grade: the latest sample after each of those arrivals
    found = {}
    for result in sorted(learned, key=lambda each: (each.arrived, each.sampled)):
        times, latest = arrivals.setdefault(result.grade, []), newest.setdefault(result.grade, [])
        known = bisect.bisect_right(times, result.sampled - horizon)
        own = result.issued.get(horizon, Issued()).last_lab
        found[result] = latest[known - 1].value if known and math.isfinite(own) else own
        times.append(result.arrived)
        latest.append(max([result, *latest[-1:]], key=lambda each: each.sampled))
    return found
