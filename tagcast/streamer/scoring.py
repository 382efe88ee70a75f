"""How the issued forecasts fared, beside repeating the last lab."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tagcast.events import LabResult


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
    learned = (result for result in results if result.state == "learned" and horizon in result.issued)
    table = np.array([(result.value, *result.issued[horizon][:4]) for result in learned]).reshape(-1, 5)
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
