"""An LS-SVM on a rolling window, where adding or dropping a sample costs O(n²)."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack

from tagcast.models.arrays import ModelError, as_series, check_counts, check_positive
from tagcast.models.base import Floats
from tagcast.models.kernel import Expansion


class RollingLSSVM:
    """Keeps the Cholesky factor of the LS-SVM's system up to date. Inputs are used as given: scale them first.

    Rounding errors cannot build up, as they do in an updated inverse: the updates are orthogonal, and each entry
    of the factor leaves with its sample. With `window`, adding to a full window drops the oldest sample.

    >>> model = RollingLSSVM(width=1.0, gamma=1000.0, window=3)
    >>> for x in range(5):
    ...     model.add([x], x * x)
    >>> len(model), model.predict_array(np.array([[3.0]])).round(1)
    (3, array([9.]))
    """

    def __init__(self, width: float, gamma: float, window: int | None = None) -> None:
        check_positive(width=width, gamma=gamma)
        if window is not None:
            check_counts(1, window=window)
        self.width, self.gamma, self.window = width, gamma, window
        self._inputs: Floats = np.empty((0, 0))
        self._target: Floats = np.empty(0)
        self._factor: Floats = np.empty((0, 0), order="F")  # upper: factor.T @ factor = kernel + 1 / gamma
        self._expansion: Expansion | None = None

    def __len__(self) -> int:
        return len(self._target)

    def add(self, x: ArrayLike, y: float, weight: float = 1.0) -> None:
        """Learns one sample. One that is refused changes nothing."""
        row, value = np.array(as_series(x, "inputs")), as_series([y], "lab result")
        check_positive(weight=weight)
        if len(self) and len(row) != self._inputs.shape[1]:
            raise ModelError(f"this sample has {len(row)} inputs, but the earlier ones have {self._inputs.shape[1]}")
        if len(self) == self.window:
            self.drop()
        count, ridge = len(self), 1 / (self.gamma * weight)
        inputs = np.vstack([self._inputs.reshape(count, len(row)), row])
        column = np.exp(np.maximum(((inputs[:-1] - row) ** 2).sum(axis=1) / (-2 * self.width**2), -100.0))
        if count:
            column = blas.dtrsv(self._factor, column, trans=1)
        factor = np.empty((count + 1, count + 1), order="F")
        factor[:count, :count] = self._factor
        factor[:count, count] = column
        factor[count, :count] = 0.0
        factor[count, count] = math.sqrt(max(1 - column @ column, 0.0) + ridge)
        self._inputs, self._target, self._factor = inputs, np.append(self._target, value), factor
        self._expansion = None

    def drop(self) -> None:
        """Forgets the oldest sample."""
        if not len(self):
            raise ModelError("there is no sample to drop")
        rest = self._factor[1:, 1:]
        if len(rest):
            # Folding the first row into the others is the QR factorisation of a triangle with one row beneath it.
            rest = lapack.dtpqrt(0, min(8, len(rest)), rest, self._factor[:1, 1:])[0]
        self._inputs, self._target, self._factor = self._inputs[1:], self._target[1:], rest
        self._expansion = None

    @property
    def expansion(self) -> Expansion:
        """The model as it stands, with its `alpha` and `bias`. Later updates leave it unchanged."""
        if self._expansion is None:
            if not len(self):
                raise ModelError("add a sample before predicting")
            ones = blas.dtrsv(self._factor, np.ones(len(self)), trans=1)
            target = blas.dtrsv(self._factor, self._target, trans=1)
            bias = float(ones @ target / (ones @ ones))
            self._expansion = Expansion(self._inputs, blas.dtrsv(self._factor, target - bias * ones), bias, self.width)
        return self._expansion

    def predict_array(self, X: Floats) -> Floats:
        """A value per row of a 2-D array. A row's result does not depend on the other rows."""
        return self.expansion(X)
