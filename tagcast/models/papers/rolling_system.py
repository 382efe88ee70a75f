"""The linear system of an LS-SVM, kept solved while samples come and go."""

import numpy as np
from scipy.linalg import cho_solve, qr_delete, solve_triangular

from tagcast.models.base import Floats


class RollingSystem:
    """Solves `(kernel + noise) @ alpha = target` for any kernel. Adding or dropping a sample costs O(n²).

    It keeps the upper Cholesky factor. Rounding errors cannot build up, as they do in an updated inverse: the updates
    are orthogonal, and each entry leaves with its sample.
    """

    def __init__(self) -> None:
        self._factor, self._target = np.empty((0, 0)), np.empty(0)

    def __len__(self) -> int:
        return len(self._target)

    def link(self, column: Floats) -> Floats:
        """For a new sample's kernel with the held ones: its link to them, which `add` takes.

        The link's squared length is the part of the sample's variance that the held samples explain.
        """
        link: Floats = solve_triangular(self._factor, column, trans="T", check_finite=False) if len(self) else column
        return link

    def add(self, link: Floats, deviation: float, target: float) -> None:
        """`deviation` is the root of the variance that the link leaves, with the sample's noise."""
        self._factor = np.pad(self._factor, (0, 1))
        self._factor[:, -1] = np.append(link, deviation)
        self._target = np.append(self._target, target)

    def drop_oldest(self) -> None:
        """Takes out the factor's first column, and rotates the rest back into a triangle."""
        _, factor = qr_delete(np.eye(len(self)), self._factor, 0, which="col", check_finite=False)
        self._factor, self._target = factor[:-1], self._target[1:]

    def solve(self, right: Floats | None = None) -> Floats:
        """Alpha, for the samples' targets or for another right-hand side."""
        alpha: Floats = cho_solve((self._factor, False), self._target if right is None else right, check_finite=False)
        return alpha
