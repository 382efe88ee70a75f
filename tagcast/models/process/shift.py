"""A bias that partly acts as a shift of a setpoint, as a weaker fuel does.

That part moves the lab by the setpoint's slope: much on the flank of its curve, and not at all on the peak.
"""

import numpy as np
from scipy.linalg import lapack

from tagcast.models.base import Floats
from tagcast.models.process.disturbance import Disturbance, Whitener

_LEAST_GAP = 1e-3  # of the usual one


class ShiftWhitener(Whitener):
    """For a disturbance of whose drift `share` is a shift. `slopes` are the results' own, with a mean square of 1.

    The precision of the two drifts is banded, so LAPACK smooths them in one pass. A whitened column has three rows
    for each result: what smoothing leaves of it, and the news in each drift. Its sums of squares are as `Whitener`'s.
    """

    def __init__(self, disturbance: Disturbance, gaps: Floats, trust: Floats, slopes: Floats, share: float) -> None:
        self._kept = kept = np.exp(-np.maximum(gaps, _LEAST_GAP) / disturbance.duration)
        self._news = np.sqrt(np.append(1, 1 - kept**2))  # the drifts are scaled to a variance of 1
        self._scatters = np.sqrt(disturbance.noise(trust))
        self._sizes = np.sqrt(disturbance.drift * np.array([share, 1 - share]))
        self._loads = self._sizes * np.column_stack([slopes, np.ones(len(slopes))]) / self._scatters[:, None]
        bands = np.zeros((3, len(slopes), 2))
        bands[0] = self._loads**2 + (self._news**-2 + np.append(kept / self._news[1:], 0) ** 2)[:, None]
        bands[1, :, 0] = self._loads.prod(axis=1)
        bands[2, :-1] = (-kept / self._news[1:] ** 2)[:, None]
        self._factor = lapack.dpbtrf(bands.reshape(3, -1), lower=1)[0]
        # Only their product is that of the innovations.
        self.deviations = self._scatters * self._news**2 * self._factor[0].reshape(-1, 2).prod(axis=1)

    def __call__(self, columns: Floats) -> Floats:
        scaled, drifts = self._smoothed(columns)
        left = scaled - np.einsum("rd,rdc->rc", self._loads, drifts)
        drifts[1:] -= self._kept[:, None, None] * drifts[:-1]
        white = np.vstack([left, (drifts / self._news[:, None, None]).reshape(-1, left.shape[1])])
        return white.reshape(-1, *columns.shape[1:])

    def last_state(self, columns: Floats) -> tuple[Floats, Floats]:
        """The last result's shift and drift, if each column were all disturbance, and those two's covariance."""
        root = np.array([[self._factor[0, -2], 0], [self._factor[1, -2], self._factor[0, -1]]])
        covariance = np.linalg.inv(root @ root.T) * np.outer(self._sizes, self._sizes)
        return self._sizes[:, None] * self._smoothed(columns)[1][-1], covariance

    def _smoothed(self, columns: Floats) -> tuple[Floats, Floats]:
        """The columns over their scatter, and by result, drift and column the likeliest drifts."""
        scaled = columns.reshape(len(columns), -1) / self._scatters[:, None]
        pulls = self._loads[:, :, None] * scaled[:, None]
        return scaled, lapack.dpbtrs(self._factor, pulls.reshape(-1, scaled.shape[1]), lower=1)[0].reshape(pulls.shape)
