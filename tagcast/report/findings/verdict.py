"""Do a sensor's inputs help? It is judged against the best forecast that can be made from the lab results alone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tagcast.events import LabResult
from tagcast.models.base import Floats
from tagcast.models.insight.error_ratio import FEWEST, NEGLIGIBLE, ratio_range, rmse
from tagcast.models.insight.labs_only import labs_only_forecasts
from tagcast.streamer import Score, score

__all__ = ["FEWEST", "HEADLINES", "RUN_UP", "Kind", "Verdict", "baseline_errors", "judge", "scored"]

# The baseline is picked with hindsight, and a sensor pays a little for finding out that its inputs are of no use.
_CLEARLY_WORSE = 1.1
RUN_UP = 200  # results. A mean of this many is within a quarter of a percent of the best, in its error
_ROUNDING = 1e-9  # of the lab's value: an error this small is none

Kind = Literal["inputs-help", "labs-only", "worse", "too-few"]
HEADLINES: dict[Kind, str] = {
    "inputs-help": "The inputs help",
    "labs-only": "The inputs add nothing clear",
    "worse": "Worse than the labs alone",
    "too-few": "Too few lab results to tell",
}


@dataclass(frozen=True)
class Verdict:
    """Whether a sensor is worth running. `labs_only_error` is the RMSE of the best forecast that sees no input."""

    kind: Kind
    score: Score
    labs_only_error: float
    ratio_range: tuple[float, float] | None  # the 95% range of `ratio`

    @property
    def ratio(self) -> float:
        """Below 1, the sensor beats the labs alone."""
        return self.score.error / self.labs_only_error if self.labs_only_error else math.nan

    @property
    def headline(self) -> str:
        return HEADLINES[self.kind]

    @property
    def help_text(self) -> str:
        """How much the inputs help, for a cell of a table."""
        if self.kind == "inputs-help":
            return f"{1 - self.ratio:.0%} less error"
        return {"labs-only": "not clearly", "worse": "no, worse", "too-few": "too few results"}[self.kind]

    @property
    def sentence(self) -> str:
        samples, ratio = self.score.samples, self.ratio
        counted = f"{samples:,} lab result{'s' * (samples != 1)}"
        if self.kind == "too-few":
            return f"{counted} could be compared with a forecast; a verdict needs {FEWEST}."
        if not math.isfinite(ratio):
            return f"Over {counted} the lab value never changed, so repeating it made no error."
        found = f"Over {counted}, its error is {_in_words(ratio)} that of the best forecast from lab results alone."
        if self.kind == "labs-only" and ratio < 1 - NEGLIGIBLE:
            return f"{found} A difference of this size could be chance."
        return found


def _in_words(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:.1f} times"
    percent = round(100 * abs(ratio - 1))
    return f"{percent}% {'lower' if ratio < 1 else 'higher'} than" if percent else "the same as"


def scored(results: Iterable[LabResult], horizon: int) -> list[LabResult]:
    """Those that `score` counts, by sample time."""
    issued = (each for each in results if each.state == "learned" and horizon in each.issued)
    usable = (each for each in issued if math.isfinite(each.issued[horizon].value + each.issued[horizon].last_lab))
    return sorted(usable, key=lambda each: each.sampled)


def judge(results: Iterable[LabResult], horizon: int = 0, earlier: Iterable[LabResult] = ()) -> Verdict:
    """The verdict on what was issued for these results. `earlier` is as for `baseline_errors`."""
    results = list(results)
    counted, found = scored(results, horizon), score(results, horizon)
    if not counted:
        return Verdict("too-few", found, math.nan, None)
    ours = np.array([each.value - each.issued[horizon].value for each in counted])
    theirs = baseline_errors(results, horizon, earlier)
    best = rmse(theirs)
    if found.samples < FEWEST:
        return Verdict("too-few", found, best, None)
    rounding = _ROUNDING * abs(counted[0].value)
    if best <= rounding:
        return Verdict("worse" if found.error > rounding else "labs-only", found, 0.0, None)
    low, high = ratio_range(ours, theirs)
    kind: Kind = "worse" if low > _CLEARLY_WORSE else "labs-only"
    if high < 1 and found.error < (1 - NEGLIGIBLE) * best:
        kind = "inputs-help"
    return Verdict(kind, found, best, (low, high))


def baseline_errors(results: Sequence[LabResult], horizon: int, earlier: Iterable[LabResult] = ()) -> Floats:
    """The errors of the best forecast from lab results alone, on the `scored` results.

    The sensor had learned from the `earlier` results too, so the baseline gets the last `RUN_UP` of them.
    """
    counted = scored(results, horizon)
    if not counted:
        return np.empty(0)
    run_up = sorted(earlier, key=lambda each: each.sampled)[-RUN_UP:]
    learned = [each for each in (*results, *run_up) if each.state == "learned"]
    return np.asarray(min(_labs_only_errors(learned, counted, horizon).T, key=rmse))


def _labs_only_errors(learned: Sequence[LabResult], counted: Sequence[LabResult], horizon: int) -> Floats:
    """A row per counted result and a column per method. Each grade has its own history, as in the sensor."""
    grades: dict[float, list[LabResult]] = {}
    for result in sorted(learned, key=lambda each: (each.arrived, each.sampled)):
        grades.setdefault(result.grade, []).append(result)
    by_result: dict[LabResult, Floats] = {}
    for results in grades.values():
        values = np.array([each.value for each in results])
        by_result.update(zip(results, labs_only_forecasts(values, _known(results, values, horizon)), strict=True))
    last_lab = np.array([[each.issued[horizon].last_lab] for each in counted])
    forecasts = np.array([by_result[each] for each in counted])
    forecasts = np.hstack([last_lab, np.where(np.isnan(forecasts), last_lab, forecasts)])
    return np.asarray(np.array([[each.value] for each in counted]) - forecasts)


def _known(results: Sequence[LabResult], values: Floats, horizon: int) -> NDArray[np.intp]:
    """How many of the results had arrived when the forecast for each was issued."""
    due = [each.sampled - horizon for each in results]
    known = np.minimum(np.searchsorted([each.arrived for each in results], due, "right"), np.arange(len(results)))
    # A forecast dates from the tick before its sample. Its last lab shows whether a result arrived in between.
    last_lab = np.array([each.issued[horizon].last_lab if horizon in each.issued else math.nan for each in results])
    unseen: NDArray[np.bool_] = (
        (known > 1) & (values[known - 1] != last_lab) & (values[np.maximum(known - 2, 0)] == last_lab)
    )
    return known - unseen
