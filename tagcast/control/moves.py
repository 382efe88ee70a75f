"""Round numbers for setpoints, which keep to their limits and steps."""

from collections.abc import Sequence

import numpy as np

from tagcast.arrays import Floats
from tagcast.config.setpoints import Setpoint


def place(setpoints: Sequence[Setpoint], current: Floats, change: Floats, step: Floats | float) -> Floats:
    """Round numbers near `current + change`, inside the limits and within `step`. NaN where both cannot hold.

    The last axis has a place for each setpoint.

    >>> place([Setpoint("lime", (7, 12), 0.3)], np.array([9.5]), np.array([0.1234]), 0.3)
    array([9.62])
    """
    low, high, quantum = np.array([(*each.limits, each.quantum) for each in setpoints]).T

    def allowed(value: Floats) -> Floats:
        return np.where((value >= low) & (value <= high) & (abs(value - current) <= step), value, np.nan)

    stay = current.clip(low, high)
    wanted = (current + change.clip(-step, step)).clip(low, high)
    notch = np.round(wanted / quantum)
    precision = 10.0 ** np.maximum(6 - np.trunc(np.log10(quantum)), 0)
    placed = allowed(stay)
    for notches in (notch - np.sign(wanted - stay), notch):
        value = allowed(np.round(notches * quantum * precision) / precision)
        placed = np.where((abs(wanted - stay) >= quantum / 2) & ((value - stay) * change > 0), value, placed)
    return placed
