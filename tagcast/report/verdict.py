"""Is a sensor better than repeating the last lab, or could the difference be chance?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tagcast.events import LabResult
from tagcast.streamer import Score, score

FEWEST = 30  # samples
_BATCHES, _STUDENT = 15, 2.145  # the 97.5% point of Student's t with 14 degrees of freedom
_NEGLIGIBLE = 0.02

Kind = Literal["better", "worse", "same", "unknown"]
HEADLINES: dict[Kind, str] = {
    "better": "Better than the last lab",
    "worse": "Worse than the last lab",
    "same": "Not clearly different from the last lab",
    "unknown": "Too few lab results to tell",
}


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    score: Score
    ratio_range: tuple[float, float] | None  # 95% confidence

    @property
    def headline(self) -> str:
        return HEADLINES[self.kind]

    @property
    def sentence(self) -> str:
        samples, ratio = self.score.samples, self.score.ratio
        counted = f"{samples:,} lab result{'s' * (samples != 1)}"
        if self.kind == "unknown":
            return f"{counted} could be compared with a forecast; a verdict needs {FEWEST}."
        if not math.isfinite(ratio):
            return f"Over {counted} the lab value never changed, so repeating it made no error."
        found = f"Over {counted}, its error is {_in_words(ratio)} that of repeating the last lab."
        if self.kind != "same" or abs(ratio - 1) < _NEGLIGIBLE:
            return found
        return f"{found} A difference of this size could be chance."


def _in_words(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:.1f} times"
    return (
        "the same as" if abs(ratio - 1) < 0.005 else f"{abs(ratio - 1):.0%} {'lower' if ratio < 1 else 'higher'} than"
    )


def scored(results: Iterable[LabResult], horizon: int) -> list[LabResult]:
    """Those that `score` counts, by sample time."""
    issued = (each for each in results if each.state == "learned" and horizon in each.issued)
    usable = (each for each in issued if math.isfinite(each.issued[horizon].value + each.issued[horizon].last_lab))
    return sorted(usable, key=lambda each: each.sampled)


def judge(results: Iterable[LabResult], horizon: int = 0) -> Verdict:
    results = scored(results, horizon)
    found = score(results, horizon)
    if found.samples < FEWEST:
        return Verdict("unknown", found, None)
    if not found.last_lab_error:
        return Verdict("worse" if found.error > 1e-9 * abs(results[0].value) else "same", found, None)
    errors = np.array([(r.value - r.issued[horizon].value, r.value - r.issued[horizon].last_lab) for r in results])
    low, high = _ratio_range(errors)
    if low <= 1 <= high or abs(found.ratio - 1) < _NEGLIGIBLE:
        return Verdict("same", found, (low, high))
    return Verdict("better" if high < 1 else "worse", found, (low, high))


def _ratio_range(errors: NDArray[np.float64]) -> tuple[float, float]:
    """Fieller's interval, on sums over stretches of time because neighbouring errors go together. It may be open."""
    batches = np.array([batch.sum(axis=0) for batch in np.array_split((errors / abs(errors).max()) ** 2, _BATCHES)])
    means = batches.mean(axis=0)
    (ours, both), (_, theirs) = (np.outer(means, means) - _STUDENT**2 * np.cov(batches.T) / _BATCHES).tolist()
    root = both + math.sqrt(max(both**2 - ours * theirs, 0))
    low = math.sqrt(ours / root) if ours > 0 and root > 0 else 0.0
    return low, math.sqrt(max(root, 0) / theirs) if theirs > 0 else math.inf
