"""The linear system of an LS-SVM, kept solved while samples come and go."""

import numpy as np
from scipy.linalg import blas, lapack

from tagcast.models.base import Floats

_SPARE_SAMPLES = 32  # room made at a time, so that the factor is not copied for each sample
_QR_BLOCK = 8


class RollingSystem:
    """Solves `(kernel + noise) @ alpha = target` for any kernel. Adding or dropping a sample costs O(n²).

    It keeps the Cholesky factor, packed so that a new sample's column simply goes on the end. Rounding errors cannot
    build up, as they do in an updated inverse: the updates are orthogonal, and each entry leaves with its sample.
    """

    def __init__(self, system: Floats, target: Floats) -> None:
        self._factor: Floats
        self._target: Floats
        self._whitened: Floats
        self._reset(np.asarray(np.linalg.cholesky(system).T, np.float64), target)

    def __len__(self) -> int:
        return len(self._target)

    def link(self, column: Floats) -> Floats:
        """For a new sample's kernel with the held ones: its link to them, which `add` takes.

        The link's squared length is the part of the sample's variance that the held samples explain.
        """
        return self._whiten(column)

    def add(self, link: Floats, deviation: float, target: float) -> None:
        """`deviation` is the root of the variance that the link leaves, with the sample's noise."""
        count = len(self)
        start = count * (count + 1) // 2
        if len(self._factor) <= start + count:
            self._factor = np.append(self._factor[:start], np.empty(_SPARE_SAMPLES * (count + 1)))
        self._factor[start : start + count], self._factor[start + count] = link, deviation
        self._whitened = np.append(self._whitened, (target - float(link @ self._whitened)) / deviation)
        self._target = np.append(self._target, target)

    def drop_oldest(self) -> None:
        count = len(self)
        factor = lapack.dtpttr(count, self._factor[: count * (count + 1) // 2])[0]
        rest = factor[1:, 1:]
        if len(rest):
            # Folding the first row into the others is the QR factorisation of a triangle with one row beneath it.
            rest = lapack.dtpqrt(0, min(_QR_BLOCK, len(rest)), rest, factor[:1, 1:])[0]
        self._reset(rest, self._target[1:])

    def solve(self, right: Floats | None = None) -> Floats:
        """Alpha, for the samples' targets or for another right-hand side."""
        alpha: Floats = blas.dtpsv(len(self), self._factor, self._whitened if right is None else self._whiten(right))
        return alpha

    def _reset(self, factor: Floats, target: Floats) -> None:
        self._factor = lapack.dtrttp(factor)[0] if len(target) else np.empty(0)
        self._target = target
        self._whitened = self._whiten(target)

    def _whiten(self, values: Floats) -> Floats:
        whitened: Floats = blas.dtpsv(len(values), self._factor, values, trans=1) if len(values) else values
        return whitened
