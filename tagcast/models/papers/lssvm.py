"""The least-squares support vector machine as a scikit-learn regressor."""

import numpy as np

from tagcast.models.arrays import check_counts, check_positive, spread_rows
from tagcast.models.base import Floats
from tagcast.models.papers.kernel import Expansion, Solution, Tuning, solve, solve_fixed_size, tune
from tagcast.models.papers.regressor import ScaledRegressor

_RELEVANCE_ROUNDS = 3  # each costs a tuning
_ROBUST_ROUNDS = 3  # each exposes outliers that larger ones hid
_GROSS = 10  # deviations from the median, which no honest sample reaches
_MAD_TO_DEVIATION = 1.4826  # for normal errors


class LSSVMRegressor(ScaledRegressor):
    """An LS-SVM with an RBF kernel, tuned by closed-form leave-one-out error.

    width: of the kernel, in standard deviations of the inputs. None tunes it.
    gamma: the weight of errors against smoothness. None tunes it.
    robust: the weighted LS-SVM, which all but ignores samples whose error is far beyond the others'.
    relevance: while tuning the width, also stretch each input by its influence, if that lowers the error.
    tune_rows: the most rows that tuning looks at. Its cost is cubic in this.
    max_centres: beyond this many rows, all are learned from but only this many carry a kernel.

    A fit sets `width_`, `gamma_`, `relevance_` (each input's stretch), `weights_` and `loo_residuals_`.

    >>> x = np.linspace(0, 6, 40)[:, None]
    >>> LSSVMRegressor().fit(x, 50 + np.sin(x[:, 0])).predict([[1.5708]]).round(2)
    array([51.])
    """

    def __init__(
        self,
        *,
        width: float | None = None,
        gamma: float | None = None,
        robust: bool = False,
        relevance: bool = True,
        tune_rows: int = 400,
        max_centres: int = 1000,
    ) -> None:
        self.width = width
        self.gamma = gamma
        self.robust = robust
        self.relevance = relevance
        self.tune_rows = tune_rows
        self.max_centres = max_centres

    def _fit(self, inputs: Floats, target: Floats) -> None:
        check_positive(width=self.width, gamma=self.gamma)
        check_counts(3, tune_rows=self.tune_rows, max_centres=self.max_centres)
        self.weights_ = np.ones(len(target))
        if self.robust:
            # A gross outlier would spoil the first tuning, and with it the errors that should expose it.
            self.weights_ = outlier_weights(target, limit=_GROSS)
        solution = self._tune_and_solve(inputs, target)
        for remaining in reversed(range(_ROBUST_ROUNDS if self.robust else 0)):
            self.weights_ = outlier_weights(solution.loo)
            solution = self._tune_and_solve(inputs, target) if remaining == 1 else self._solve(inputs, target)
        self.expansion_ = Expansion(solution.centres, solution.alpha, solution.bias, self.width_)
        self.loo_residuals_ = solution.loo * self.target_scale_.deviation

    def _predict(self, inputs: Floats) -> Floats:
        return self.expansion_(inputs * self.relevance_)

    def _tune_and_solve(self, inputs: Floats, target: Floats) -> Solution:
        self.relevance_ = np.ones(inputs.shape[1])
        if self.width is not None and self.gamma is not None:
            self.width_, self.gamma_ = self.width, self.gamma
        else:
            rows = spread_rows(len(target), self.tune_rows)
            sample = inputs[rows], target[rows], self.weights_[rows]
            best = tune(*sample, width=self.width, gamma=self.gamma)
            if self.relevance and self.width is None and inputs.shape[1] > 1:
                best = self._stretch(*sample, best)
            self.width_, self.gamma_ = best.width, best.gamma
        return self._solve(inputs, target)

    def _stretch(self, inputs: Floats, target: Floats, weights: Floats, best: Tuning) -> Tuning:
        """Shrinks the inputs on which the fitted surface hardly depends, so that they stop blurring distances."""
        # The stretches are fitted to these same rows, which flatters their error. They must gain more than that.
        hurdle = 1 + inputs.shape[1] / len(target)
        for _ in range(_RELEVANCE_ROUNDS):
            stretched = inputs * self.relevance_
            solution = solve(stretched, target, best.width, best.gamma, weights)
            slopes = Expansion(stretched, solution.alpha, solution.bias, best.width).slopes(stretched)
            influence = np.sqrt((slopes**2).mean(axis=0)) * self.relevance_
            if not influence.any():
                break
            relevance = influence / np.sqrt(np.mean(influence**2))
            trial = tune(inputs * relevance, target, weights, gamma=self.gamma, near=best.width)
            if trial.error * hurdle >= best.error:
                break
            best, self.relevance_ = trial, relevance
        return best

    def _solve(self, inputs: Floats, target: Floats) -> Solution:
        problem = inputs * self.relevance_, target, self.width_, self.gamma_, self.weights_
        return solve(*problem) if len(target) <= self.max_centres else solve_fixed_size(*problem, self.max_centres)


def outlier_weights(errors: Floats, limit: float = 2.5) -> Floats:
    """Suykens' weights: 1 up to `limit` robust deviations, falling to nearly 0 a fifth further out."""
    distance = np.abs(errors - np.median(errors))
    deviation = _MAD_TO_DEVIATION * float(np.median(distance))
    if deviation == 0:
        return np.ones(len(errors))
    weights: Floats = np.clip(6 - 5 * distance / (limit * deviation), 1e-6, 1.0)
    return weights
