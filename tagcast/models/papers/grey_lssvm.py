"""The grey LS-SVM for a series."""

from itertools import product
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from tagcast.models.arrays import ModelError, Scale, as_series, check_counts
from tagcast.models.base import Floats
from tagcast.models.papers.gm11 import GM11
from tagcast.models.papers.kernel import Expansion, rbf, solve, tune

MAX_VALUES = 2000  # the solve is cubic
_TUNE_VALUES = 200  # tuning solves once for each width and gamma
_WIDTHS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0, 8.0)  # in steps
_GAMMAS = (10.0, 100.0, 1e4)  # all high: as in the paper, the fit passes close to every sample


class GreyLSSVM:
    """GM(1,1) gives the level and trend, and an LS-SVM over time learns what it leaves.

    A forecast carries on the latest departure from the grey curve, and returns to the curve further ahead.
    `form="literal"` is the paper's recipe: accumulate, fit an LS-SVM, difference back. It cannot see far ahead.

    >>> model = GreyLSSVM().fit([2.02, 2.01, 1.99, 1.98, 2.00, 2.01, 2.02, 2.04])
    >>> model.forecast(3).round(2)
    array([2.05, 2.05, 2.06])
    """

    grey: GM11
    fitted: Floats
    width: float
    gamma: float

    def __init__(self, form: Literal["residual", "literal"] = "residual") -> None:
        if form not in ("residual", "literal"):
            raise ModelError(f"form must be 'residual' or 'literal', not {form!r}")
        self.form = form

    def fit(self, series: ArrayLike, times: ArrayLike | None = None) -> Self:
        """`times` are the sample times, oldest first, if the spacing is uneven."""
        values = np.array(as_series(series))
        if len(values) > MAX_VALUES:
            raise ModelError(f"the series has {len(values)} values; give the latest {MAX_VALUES} at most")
        self.grey = grey = GM11().fit(values, times)
        literal = self.form == "literal"
        # The recipe accumulates sample by sample, and has no place for their times.
        self._steps = np.arange(float(len(values))) if literal else (grey.times - grey.times[0]) / grey.step
        # The grey model's first fitted value is the sample itself, which would put a kink in the residuals.
        trend = grey.at(grey.times)
        target = np.cumsum(values) if literal else values - trend
        self._scale = Scale.of(target)
        steps, target = self._steps[:, None], self._scale.apply(target)
        recent = steps[-_TUNE_VALUES:], target[-_TUNE_VALUES:]
        if literal:
            tuning = tune(*recent)
            self.width, self.gamma = tuning.width, tuning.gamma
        else:
            self.width, self.gamma = min(product(_WIDTHS, _GAMMAS), key=lambda pair: _step_ahead_error(*recent, *pair))
        solution = solve(steps, target, self.width, self.gamma)
        self._machine = Expansion(steps, solution.alpha, solution.bias, self.width)
        learned = self._learned(self._steps)
        self.fitted = np.diff(learned, prepend=0.0) if literal else trend + learned
        return self

    def forecast(self, steps: int = 1) -> Floats:
        """The next values, at the series' mean spacing."""
        check_counts(0, steps=steps)
        learned = self._learned(self._steps[-1] + np.arange(steps + 1))
        return np.diff(learned) if self.form == "literal" else self.grey.forecast(steps) + learned[1:]

    def _learned(self, steps: Floats) -> Floats:
        return self._scale.undo(self._machine(steps[:, None]))


def _step_ahead_error(steps: Floats, target: Floats, width: float, gamma: float) -> float:
    """The squared error of forecasting each value from those before it, which the Cholesky factor gives at once.

    Leave-one-out error would reward interpolation, and says little about forecasts.
    """
    factor = cholesky(rbf(steps, steps, width) + np.eye(len(target)) / gamma, lower=True, check_finite=False)
    errors = factor.diagonal() * solve_triangular(factor, target, lower=True, check_finite=False)
    return float(errors @ errors)
