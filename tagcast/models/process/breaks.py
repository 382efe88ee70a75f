"""Wild results and jumps of the lab's level, which a normal disturbance does not allow for."""

import math

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.process.data import Results

_BREAK = 4.5  # standard deviations of a step in the residuals, from which it is an outlier or a jump
_MOST_JUMPS = 8
_OUTLIER_TRUST = 1e-4
_FEWEST_STEPS = 16  # that show how large a step usually is


def allow_for_breaks(results: Results, residuals: Floats, usual_step: float = math.inf) -> tuple[Floats, Floats]:
    """Each result's trust, and the columns of the lab's levels.

    A lone result far from its neighbours is hardly trusted. Where the residuals jump and stay, as when an instrument
    is re-ranged, the results before the jump get a level of their own. `usual_step` serves while results are few.
    """
    trust, levels, steps = results.trust.copy(), level_columns(results), np.diff(residuals)
    if len(steps) < 2:
        return trust, levels
    if len(steps) >= _FEWEST_STEPS:
        # 85% of normal errors lie within 1.44 deviations. A coarse lab may mostly not move at all.
        usual_step = max(float(np.quantile(np.abs(steps), 0.85)) / 1.44, float(steps.std()) / 2, 1e-4)
    large = np.abs(steps) > _BREAK * usual_step
    returns = np.append(np.abs(steps[:-1] + steps[1:]) < np.maximum(np.abs(steps[:-1]), np.abs(steps[1:])) / 2, True)
    outliers = returns & (large | np.append(large[1:], False))
    outliers[-1] &= not outliers[-2]
    trust[1:][outliers] = _OUTLIER_TRUST
    jumps = np.flatnonzero(large & ~outliers & ~np.append(False, outliers[:-1]))
    jumps = jumps[np.argsort(-np.abs(steps[jumps]), kind="stable")[:_MOST_JUMPS]]
    return trust, np.column_stack([levels, np.arange(len(residuals))[:, None] <= jumps])


def level_columns(results: Results) -> Floats:
    """A constant, and a column for each grade but that of the last result."""
    constant, grades = np.ones((len(results.values), 1)), results.grades
    return constant if grades is None else np.hstack([constant, grades[:, None] == np.setdiff1d(grades, grades[-1:])])
