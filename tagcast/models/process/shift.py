"""A bias that partly acts as a shift of a setpoint, as a weaker fuel does.

That part moves the lab by the setpoint's slope: much on the flank of its curve, and not at all on the peak.
"""

import numpy as np
from scipy.linalg import lapack

from tagcast.models.base import Floats
from tagcast.models.process.disturbance import Disturbance, Whitener

_LEAST_GAP = 1e-3  # of the usual one


class ShiftWhitener(Whitener):
    """For a disturbance of several drifts, each with one of the `shares` of its variance.

    `slopes` say by how much each drift moves each result, with a mean square of 1. The drifts' precision is banded, so
    LAPACK smooths them in one pass. A whitened column has more rows than there are results: what smoothing leaves of
    them, and then the news in the drifts. Its sums of squares are as `Whitener`'s.
    """

    def __init__(self, disturbance: Disturbance, gaps: Floats, trust: Floats, slopes: Floats, shares: Floats) -> None:
        self._kept = kept = np.exp(-np.maximum(gaps, _LEAST_GAP) / disturbance.duration)
        self._news = np.sqrt(np.append(1, 1 - kept**2))  # the drifts are scaled to a variance of 1
        self._scatters, self._sizes = np.sqrt(disturbance.noise(trust)), np.sqrt(disturbance.drift * shares)
        self._loads = loads = self._sizes * slopes / self._scatters[:, None]
        count = len(shares)
        bands = np.zeros((count + 1, *loads.shape))
        for apart in range(count):
            bands[apart, :, : count - apart] = loads[:, apart:] * loads[:, : count - apart]
        bands[0] += (self._news**-2 + np.append(kept / self._news[1:], 0) ** 2)[:, None]
        bands[count, :-1] = (-kept / self._news[1:] ** 2)[:, None]
        self._factor = lapack.dpbtrf(bands.reshape(count + 1, -1), lower=1)[0]
        # Only their product is that of the innovations.
        self.deviations = self._scatters * self._news**count * self._factor[0].reshape(loads.shape).prod(axis=1)

    def __call__(self, columns: Floats) -> Floats:
        scaled, drifts = self._smoothed(columns)
        left = scaled - np.einsum("rd,rdc->rc", self._loads, drifts)
        drifts[1:] -= self._kept[:, None, None] * drifts[:-1]
        white = np.vstack([left, (drifts / self._news[:, None, None]).reshape(-1, left.shape[1])])
        return white.reshape(-1, *columns.shape[1:])

    def last_state(self, columns: Floats) -> tuple[Floats, Floats]:
        """The last result's drifts, if each column were all disturbance, and their covariance."""
        count = len(self._sizes)
        root = sum(np.diag(self._factor[apart, -count:][: count - apart], -apart) for apart in range(count))
        covariance = np.linalg.inv(root @ np.transpose(root)) * np.outer(self._sizes, self._sizes)
        return self._sizes[:, None] * self._smoothed(columns)[1][-1], covariance

    def _smoothed(self, columns: Floats) -> tuple[Floats, Floats]:
        """The columns over their scatter, and by result, drift and column the likeliest drifts."""
        scaled = columns.reshape(len(columns), -1) / self._scatters[:, None]
        pulls = self._loads[:, :, None] * scaled[:, None]
        return scaled, lapack.dpbtrs(self._factor, pulls.reshape(-1, scaled.shape[1]), lower=1)[0].reshape(pulls.shape)
