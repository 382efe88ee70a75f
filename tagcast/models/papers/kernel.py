"""The LS-SVM's mathematics: the RBF kernel, the linear system, and leave-one-out errors in closed form.

The kernel is `exp(-|x - x'|² / (2 width²))`. `gamma` is the weight of the errors against smoothness.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, eigh, solve_triangular

from tagcast.models.arrays import rowwise, spread_rows
from tagcast.models.base import Floats

GAMMAS = np.logspace(-2, 7, 19)  # from nearly the mean to nearly interpolation
_COARSE_WIDTHS = (4.0, 1.0, 0.25, 0.0625)  # times the samples' distance from their centre
LEAST_EXPONENT = -100.0  # beyond it lie subnormal numbers, which are slow
_UNTUNED_GAMMA = 10.0  # a moderate fit, for too few samples to tune on
_BLOCK = 2048  # rows mapped at once, which bounds the memory


def rbf(rows: Floats, centres: Floats, width: float) -> Floats:
    origin = centres[0]  # distances by dot products lose their digits far from zero
    rows, centres = (rows - origin) / width, (centres - origin) / width
    exponent = rows @ centres.T
    exponent -= 0.5 * np.einsum("ij,ij->i", rows, rows)[:, None]
    exponent -= 0.5 * np.einsum("ij,ij->i", centres, centres)
    kernel: Floats = np.exp(np.clip(exponent, LEAST_EXPONENT, 0.0, out=exponent), out=exponent)
    return kernel


class Expansion:
    """`bias + sum(alpha * kernel(x, centre))`, laid out so that one row takes microseconds.

    `width` may differ by input.
    """

    def __init__(self, centres: Floats, alpha: Floats, bias: float, width: float | Floats) -> None:
        self.alpha, self.bias = alpha, bias
        self._origin, self._factor = centres.mean(axis=0), 1 / width
        self._centres = np.ascontiguousarray(((centres - self._origin) * self._factor).T)
        self._halves = 0.5 * (self._centres**2).sum(axis=0)

    def __call__(self, rows: Floats) -> Floats:
        return rowwise(self._kernel(rows), self.alpha) + self.bias

    def slopes(self, rows: Floats) -> Floats:
        """The gradient at each row."""
        terms = self._kernel(rows) * self.alpha
        scaled = (rows - self._origin) * self._factor
        slopes: Floats = (terms @ self._centres.T - terms.sum(axis=1)[:, None] * scaled) * self._factor
        return slopes

    def _kernel(self, rows: Floats) -> Floats:
        rows = np.ascontiguousarray((rows - self._origin) * self._factor)
        exponent = rowwise(rows, self._centres)
        exponent -= self._halves
        exponent -= 0.5 * np.vecdot(rows, rows)[:, None]
        return np.exp(np.maximum(exponent, LEAST_EXPONENT, out=exponent), out=exponent)


@dataclass(frozen=True, slots=True)
class Solution:
    """A solved LS-SVM."""

    centres: Floats
    alpha: Floats
    bias: float
    loo: Floats  # each sample's error under the model fitted without it


@dataclass(frozen=True, slots=True, order=True)
class Tuning:
    """A width and a gamma, ordered by their error."""

    error: float  # mean squared, leave-one-out
    width: float
    gamma: float


def solve(inputs: Floats, target: Floats, width: float, gamma: float, weights: Floats | None = None) -> Solution:
    """The LS-SVM's linear system. A sample of small weight is allowed a large error."""
    count = len(target)
    system = rbf(inputs, inputs, width)
    system.flat[:: count + 1] += 1 / gamma if weights is None else 1 / (gamma * weights)
    factor = cholesky(system, lower=True, check_finite=False)
    of_ones, of_target = cho_solve((factor, True), np.column_stack([np.ones(count), target]), check_finite=False).T
    bias = of_target.sum() / of_ones.sum()
    alpha = of_target - bias * of_ones
    inverse = solve_triangular(factor, np.eye(count), lower=True, check_finite=False)
    diagonal = np.einsum("ij,ij->j", inverse, inverse) - of_ones**2 / of_ones.sum()
    return Solution(inputs, alpha, float(bias), alpha / diagonal if count > 1 else np.zeros(1))


def solve_fixed_size(
    inputs: Floats, target: Floats, width: float, gamma: float, weights: Floats, size: int
) -> Solution:
    """Learns from every sample with kernels on only `size` of them (Nyström), in time linear in the samples."""
    centres = inputs[spread_rows(len(target), size)]
    root = cholesky(rbf(centres, centres, width) + 1e-10 * np.eye(size), lower=True, check_finite=False)

    def blocks() -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(target), _BLOCK):
            rows = slice(start, start + _BLOCK)
            mapped = solve_triangular(root, rbf(inputs[rows], centres, width).T, lower=True, check_finite=False)
            yield rows, np.vstack([mapped, np.ones(mapped.shape[1])]) * np.sqrt(weights[rows])

    weighted = target * np.sqrt(weights)
    normal, moment = np.diag(np.append(np.full(size, 1 / gamma), 0.0)), np.zeros(size + 1)
    for rows, features in blocks():
        normal += features @ features.T
        moment += features @ weighted[rows]
    factor = cholesky(normal, lower=True, check_finite=False)
    coefficients = cho_solve((factor, True), moment)
    loo = np.empty(len(target))
    for rows, features in blocks():
        leverage = (solve_triangular(factor, features, lower=True, check_finite=False) ** 2).sum(axis=0)
        loo[rows] = (weighted[rows] - coefficients @ features) / np.maximum(1 - leverage, 1e-12)
    alpha = solve_triangular(root, coefficients[:-1], lower=True, trans="T")
    return Solution(centres, alpha, float(coefficients[-1]), loo / np.sqrt(weights))


def loo_errors(kernel: Floats, target: Floats, gammas: Floats, weights: Floats) -> Floats:
    """Leave-one-out errors, a column per gamma, from one eigendecomposition."""
    root = np.sqrt(weights)[:, None]
    values, vectors = eigh(root * kernel * root.T, driver="evd", overwrite_a=True, check_finite=False)
    vectors *= root
    shrink = 1 / (np.maximum(values, 0)[:, None] + 1 / gammas)
    of_ones = vectors @ (vectors.sum(axis=0)[:, None] * shrink)
    of_target = vectors @ ((target @ vectors)[:, None] * shrink)
    total = of_ones.sum(axis=0)
    errors: Floats = (of_target - of_ones * of_target.sum(axis=0) / total) / (vectors**2 @ shrink - of_ones**2 / total)
    return errors


def tune(
    inputs: Floats,
    target: Floats,
    weights: Floats | None = None,
    *,
    width: float | None = None,
    gamma: float | None = None,
    near: float | None = None,
) -> Tuning:
    """The width and gamma of least leave-one-out error. One that is given stays; `near` is a width to start from."""
    radius = float(np.sqrt(inputs.var(axis=0).sum())) or 1.0
    if len(target) < 3:
        return Tuning(0.0, width or radius, gamma or _UNTUNED_GAMMA)
    shares = np.ones(len(target)) if weights is None else weights
    gammas = GAMMAS if gamma is None else np.array([gamma])

    def best_of(widths: Sequence[float]) -> Tuning:
        trials = []
        for trial in widths:
            errors = shares @ loo_errors(rbf(inputs, inputs, trial), target, gammas, shares) ** 2 / shares.sum()
            trials.append(Tuning(float(errors.min()), trial, float(gammas[errors.argmin()])))
        return min(trials)

    if width is not None:
        return best_of([width])
    best = best_of([near] if near else [radius * factor for factor in _COARSE_WIDTHS])
    return min(best, best_of([best.width * 2, best.width / 2]))
