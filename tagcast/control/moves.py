"""Setpoints as arrays: what is stated of them, and round numbers that keep to their limits and steps."""

from collections.abc import Sequence

import numpy as np

from tagcast.arrays import Floats
from tagcast.config import SensorConfig
from tagcast.config.setpoints import Setpoint


class StatedMoves:
    """What one sensor's config says of its setpoints, a row each."""

    def __init__(self, config: SensorConfig) -> None:
        moves, self.by_heat = config.moves, not config.every
        self.columns = np.array([config.model_inputs.index(move.tag) for move in moves])  # among the sensor's inputs
        self.limits = np.array([move.limits for move in moves])
        self.quanta = np.array([Setpoint.of(move).quantum for move in moves])
        self.signs = np.array([move.sign for move in moves])
        self.gain_sizes = np.sort(np.abs([move.gain for move in moves]))  # the weak end, and the strong one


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
