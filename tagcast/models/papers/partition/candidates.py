"""The models that a subspace may choose from. All take standardised data, and predict from plain arrays."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cache
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from sklearn.svm import SVR
from sklearn.tree import ExtraTreeRegressor

from tagcast.models.arrays import Scale, rowwise
from tagcast.models.base import Floats
from tagcast.models.papers.kernel import Expansion, rbf

_FREEDOM_COST = 1.2  # for each degree of freedom; keeps a fit with more inputs than rows from interpolating
_SVR_PENALTY, _SVR_TUBE = 3.0, 0.1  # in deviations of the target, whose range is about three of them
_TREE_DEPTH = 12  # bounds the steps of a prediction


class LocalModel(ABC):
    """A subspace's model. It is tuned and fitted in separate steps, so that folds can share one tuning."""

    name: ClassVar[str]

    def __init__(self, seed: int | None = 0) -> None:
        self.seed = seed

    def fitted(self, inputs: Floats, target: Floats, *, tune: bool = False) -> Self:
        """A copy that has learned these rows."""
        model = copy(self)
        if tune:
            model._tune(inputs, target)
        model._fit(inputs, target)
        return model

    def _tune(self, inputs: Floats, target: Floats) -> None:  # noqa: B027 (not every model has settings)
        """Chooses the model's own settings."""

    @abstractmethod
    def _fit(self, inputs: Floats, target: Floats) -> None: ...

    @abstractmethod
    def predict(self, inputs: Floats) -> Floats: ...

    @abstractmethod
    def importance(self, inputs: Floats, target: Floats) -> Floats:
        """A score per input, given the rows that were learned. Elimination drops the lowest."""


class LocalLinear(LocalModel):
    """Ridge regression, tuned by generalised cross-validation. With no inputs it is the mean."""

    name = "linear"
    ridge = 1.0

    def _tune(self, inputs: Floats, target: Floats) -> None:
        inputs, target = inputs - inputs.mean(axis=0), target - target.mean()
        values, vectors = np.linalg.eigh(inputs.T @ inputs)
        ridges = len(target) * np.logspace(-8, 2, 21)
        shrink = 1 / (np.maximum(values, 0)[:, None] + ridges)
        misses = target[:, None] - inputs @ (vectors @ ((target @ inputs @ vectors)[:, None] * shrink))
        freedom = np.maximum(len(target) - 1 - _FREEDOM_COST * (values @ shrink), 1e-9)
        self.ridge = float(ridges[np.argmin(((misses**2).sum(axis=0) + 1e-12) / freedom**2)])

    def _fit(self, inputs: Floats, target: Floats) -> None:
        centre, level = inputs.mean(axis=0), target.mean()
        inputs = inputs - centre
        inverse = np.linalg.inv(inputs.T @ inputs + self.ridge * np.eye(len(centre)))
        self.slopes: Floats = inverse @ ((target - level) @ inputs)
        self.intercept = float(level - centre @ self.slopes)
        self._loss_without: Floats = self.slopes**2 / inverse.diagonal()

    def predict(self, inputs: Floats) -> Floats:
        return rowwise(inputs, self.slopes) + self.intercept

    def importance(self, inputs: Floats, target: Floats) -> Floats:
        return self._loss_without


class GaussianProcess(LocalModel):
    """An RBF kernel plus a linear one, with the width and the noise of greatest marginal likelihood."""

    name = "gp"
    levels = (0, -1)  # the width as a power of 2, and the noise as a power of 4

    def _tune(self, inputs: Floats, target: Floats) -> None:
        kernel = cache(lambda level: self._kernel(inputs, level))
        target = target - target.mean()

        @cache
        def negative_log_likelihood(levels: tuple[int, int]) -> float:
            factor = self._factor(kernel(levels[0]), levels[1])
            whitened = solve_triangular(factor, target, lower=True, check_finite=False)
            return float(np.log(whitened @ whitened + 1e-12) + 2 * np.log(factor.diagonal()).mean())

        while True:  # downhill on a finite grid, from where the last tuning ended
            width, noise = self.levels
            moves = [(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1)]
            near = [(width + a, noise + b) for a, b in moves if -4 <= width + a <= 2 and -10 <= noise + b <= 3]
            best = min(near, key=negative_log_likelihood)
            if best == self.levels:
                return
            self.levels = best

    @staticmethod
    def _width(inputs: Floats, level: int) -> float:
        return float(2.0**level * np.sqrt(inputs.shape[1]))

    def _kernel(self, inputs: Floats, level: int) -> Floats:
        centred = inputs - inputs.mean(axis=0)
        kernel: Floats = rbf(inputs, inputs, self._width(inputs, level)) + (centred / inputs.shape[1]) @ centred.T
        return kernel

    @staticmethod
    def _factor(kernel: Floats, level: int) -> Floats:
        system = kernel.copy()
        system.flat[:: len(system) + 1] += 4.0**level
        factor: Floats = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        return factor

    def _fit(self, inputs: Floats, target: Floats) -> None:
        width, noise = self.levels
        centre, level = inputs.mean(axis=0), target.mean()
        alpha = cho_solve((self._factor(self._kernel(inputs, width), noise), True), target - level, check_finite=False)
        self._slopes = alpha @ (inputs - centre) / inputs.shape[1]
        self._curve = Expansion(inputs, alpha, float(level - centre @ self._slopes), self._width(inputs, width))

    def predict(self, inputs: Floats) -> Floats:
        return self._curve(inputs) + rowwise(inputs, self._slopes)

    def importance(self, inputs: Floats, target: Floats) -> Floats:
        # The paper's alpha is an input's mean slope, which is 0 for a U-shaped effect. Two terms make up for that:
        # how much the fitted slope varies, and, as a fit to many inputs bends little, what a parabola would explain.
        bends = self._curve.slopes(inputs).var(axis=0) * inputs.var(axis=0)
        squares = (inputs - inputs.mean(axis=0)) ** 2
        misses = target - LocalLinear().fitted(inputs, target).predict(inputs)
        parabolas = (misses @ Scale.of(squares).apply(squares) / len(target)) ** 2
        importance: Floats = gp_importance(inputs, target) + 2 * (bends + parabolas)
        return importance


def gp_importance(inputs: Floats, target: Floats) -> Floats:
    """The paper's `2 alpha² var(x)`, where alpha is the inverse of the inputs' covariance times theirs with the target.

    >>> x = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    >>> gp_importance(x, x @ [3, 1]).round(1)
    array([18.,  2.])
    """
    centred = inputs - inputs.mean(axis=0)
    covariance = centred.T @ centred / len(target)
    variance = covariance.diagonal()
    # A little ridge, as twin or idle inputs leave the covariance without an inverse.
    alpha = np.linalg.solve(covariance + np.diag(1e-3 * variance + 1e-12), target @ centred / len(target))
    importance: Floats = 2 * alpha**2 * variance
    return importance


class SupportVectors(LocalModel):
    """Epsilon-insensitive regression with an RBF kernel. Its loss is linear, so outliers pull it little."""

    name = "svm"

    def _fit(self, inputs: Floats, target: Floats) -> None:
        width, unit = float(np.sqrt(inputs.var(axis=0).sum())) or 1.0, float(target.std()) or 1.0
        machine = SVR(C=_SVR_PENALTY, epsilon=_SVR_TUBE, gamma=0.5 / width**2, tol=0.01).fit(inputs, target / unit)
        alpha = np.zeros(len(target))
        alpha[machine.support_] = machine.dual_coef_[0] * unit
        self._curve = Expansion(inputs, alpha, float(machine.intercept_[0] * unit), width)

    def predict(self, inputs: Floats) -> Floats:
        return self._curve(inputs)

    def importance(self, inputs: Floats, target: Floats) -> Floats:
        importance: Floats = (self._curve.slopes(inputs) ** 2).mean(axis=0) * inputs.var(axis=0)
        return importance


class Trees(LocalModel):
    """Extremely randomised trees, exported to one table of nodes since scikit-learn takes milliseconds to predict."""

    name = "trees"
    count = 8

    def _fit(self, inputs: Floats, target: Floats) -> None:
        random, rows = np.random.RandomState(self.seed), np.asfortranarray(inputs, dtype=np.float32)
        grower = ExtraTreeRegressor(max_features=None, max_depth=_TREE_DEPTH, min_samples_leaf=2, random_state=random)
        trees = [grower.fit(rows, target, check_input=False).tree_ for _ in range(self.count)]
        sizes = [tree.node_count for tree in trees]
        self._roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        # A leaf leads to itself, so that all rows can take the same number of steps.
        own = np.arange(len(children))[:, None]
        self._children = np.where(children < 0, own, children + np.repeat(self._roots, sizes)[:, None])
        self._columns = np.maximum(np.concatenate([tree.feature for tree in trees]), 0)
        self._thresholds = np.concatenate([tree.threshold for tree in trees])
        self._values = np.concatenate([tree.value.ravel() for tree in trees])
        self._depth = max(tree.max_depth for tree in trees)
        self._gains: Floats = np.sum([tree.compute_feature_importances(normalize=False) for tree in trees], axis=0)

    def predict(self, inputs: Floats) -> Floats:
        rows, nodes = np.arange(len(inputs))[:, None], np.tile(self._roots, (len(inputs), 1))
        for _ in range(self._depth):
            nodes = self._children[nodes, (inputs[rows, self._columns[nodes]] > self._thresholds[nodes]).view(np.int8)]
        return rowwise(self._values[nodes], np.full(self.count, 1 / self.count))

    def importance(self, inputs: Floats, target: Floats) -> Floats:
        return self._gains


MODELS: dict[str, type[LocalModel]] = {
    kind.name: kind for kind in (LocalLinear, GaussianProcess, SupportVectors, Trees)
}
