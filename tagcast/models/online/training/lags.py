"""How far back, and how finely, a sensor looks at its inputs."""

import numpy as np
from numpy.typing import NDArray

_MOST_COLUMNS = 18  # a fit's cost grows with their cube
_WIDENING = 1.28  # from one edge to the next, which places a dead time to within about an eighth
_REACH_TICKS, _REACH_DELAYS = 32, 6  # a plant's dead times are seldom longer than both


def lag_edges(cadence: int, lab_delay: int, at_least: int = 0) -> NDArray[np.int64]:
    """The edges of a profile's columns: one cadence apart at first, then ever wider.

    >>> lag_edges(cadence=60, lab_delay=120) // 60
    array([ 0,  1,  2,  3,  4,  5,  7,  9, 12, 16, 20, 25, 32])
    """
    reach = max(_REACH_TICKS, -(-max(_REACH_DELAYS * lab_delay, at_least) // cadence))
    widening = _WIDENING
    while True:
        edges = [reach]
        while edges[-1] > 1:
            edges.append(min(edges[-1] - 1, max(1, round(edges[-1] / widening))))
        if len(edges) <= _MOST_COLUMNS:
            return np.array([0, *reversed(edges)], dtype=np.int64) * cadence
        widening *= 1.01
