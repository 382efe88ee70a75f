"""What instruments, gateways and lab systems send in place of a value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Runs of nines, and the ends of the 16-bit and 32-bit integers. In rising order.
SENTINELS = np.array([-(2**31), -999999999, -99999999, -9999999, -999999, -99999, -32768, -32767, -9999, -999.25, -999,
                      9999, 32767, 65535, 99999, 999999, 9999999, 99999999, 999999999,
                      2**31 - 1, 2**32 - 1])  # fmt: skip
HUGE = 1e18  # no plant measures anything this large
_STOPS = np.concatenate([[-HUGE], SENTINELS, [HUGE]])


def without_sentinels(low: NDArray[Any], high: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """These ranges, each widened as far as that takes in no further sentinel and nothing huge.

    >>> without_sentinels(np.array([0.0]), np.array([10_000.0]))
    (array([-998.]), array([32766.]))
    """
    below, above = _STOPS[_STOPS[1:-1].searchsorted(low)], _STOPS[1:][_STOPS[1:-1].searchsorted(high, "right")]
    return np.minimum(low, below + 1), np.maximum(high, above - 1)


def is_sentinel(values: ArrayLike) -> NDArray[Any]:
    """Whether each value is on the list. Some are honest numbers too, so callers ask only about unusual values."""
    return np.asarray(SENTINELS[SENTINELS.searchsorted(values).clip(max=len(SENTINELS) - 1)] == values)
