"""From a gap in quality to setpoints that keep to their limits and steps."""

from collections.abc import Sequence

import numpy as np

from tagcast.arrays import Floats, Mask
from tagcast.config.advice import Move


def share_out(
    moves: Sequence[Move], gains: Floats, current: Floats, gap: Floats, free: Mask, reach: tuple[Floats, Floats]
) -> Floats:
    """The cheapest changes that close each row's gap, or as much of it as `reach` allows. A column per move.

    A change costs `cost * (change / max_step) ** 2`. A tag at its end hands the rest to the other `free` ones.
    """
    low, high = reach
    steps = np.array([move.max_step for move in moves])
    ease = gains * steps**2 / [move.cost for move in moves]
    wanted = current.copy()
    for _ in moves:
        left = gap - ((wanted - current) * gains).sum(axis=1)
        reach = (free * ease * gains).sum(axis=1)
        wanted += free * ease * np.divide(left, reach, out=np.zeros(len(gap)), where=reach > 0)[:, None]
        free = free & (wanted > low) & (wanted < high)
        wanted = wanted.clip(low, high)
    # All slow down together, so that a dear tag does not stand in for a cheap one that is only held by its step.
    changes = wanted - current
    return np.asarray(changes / np.maximum((abs(changes) / steps).max(axis=1, keepdims=True), 1))


def place(move: Move, current: Floats, change: Floats, step: float) -> Floats:
    """A round number near `current + change`, inside the limits and within `step`. NaN where both cannot hold."""
    low, high = move.limits

    def allowed(value: Floats) -> Floats:
        return np.where((value >= low) & (value <= high) & (abs(value - current) <= step), value, np.nan)

    quantum, stay = move.quantum, current.clip(low, high)
    wanted = (current + change.clip(-step, step)).clip(low, high)
    notch = np.round(wanted / quantum)
    decimals = max(0, 6 - int(np.log10(quantum)))
    placed = allowed(stay)
    for notches in (notch - np.sign(wanted - stay), notch):
        value = allowed(np.round(notches * quantum, decimals))
        placed = np.where((abs(wanted - stay) >= quantum / 2) & ((value - stay) * change > 0), value, placed)
    return placed
