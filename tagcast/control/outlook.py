"""What one sensor expects of its quality: all that the solve needs to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask, ReasonRows, Times


class Edge(IntEnum):
    """What ends the range within which a setpoint may move."""

    LIMIT = 0
    UNTESTED = 1  # results have yet to show what the setpoint does beyond it
    PEAK = 2  # the quality turns there


@dataclass(frozen=True, slots=True)
class Outlook:
    """A row per tick, and a column per setpoint of the sensor's advice."""

    sensor: str
    times: Times
    withheld: Mask
    reasons: ReasonRows  # why it is withheld
    current: Floats  # by setpoint; NaN when its tag is bad
    quality: Floats  # of the material dosed now
    target: Floats  # NaN without one
    aim: Floats  # the lowest and the highest quality wanted, which are equal for a target
    deadband: Floats
    slopes: Floats  # by setpoint, at its current value
    by_margin: Floats  # the part of those that moves the margin of a spec, and not the quality
    curvatures: Floats  # the slopes' own slopes
    reach: Floats  # by setpoint, the lowest and the highest value that the model can answer for
    edges: NDArray[np.int8]  # the `Edge` at each of those
    decimals: NDArray[np.int64]  # that are worth showing of the quality
    dead_time: Times

    @classmethod
    def blank(cls, sensor: str, times: Times, current: Floats, target: Floats, reasons: ReasonRows) -> Self:
        """One that expects nothing."""
        rows, setpoints = current.shape
        return cls(
            sensor=sensor,
            times=times,
            withheld=np.ones(rows, bool),
            reasons=reasons,
            current=current,
            quality=np.full(rows, np.nan),
            target=target,
            aim=np.full((rows, 2), np.nan),
            deadband=np.zeros(rows),
            slopes=np.zeros((rows, setpoints)),
            by_margin=np.zeros((rows, setpoints)),
            curvatures=np.zeros((rows, setpoints)),
            reach=np.full((rows, setpoints, 2), np.nan),
            edges=np.zeros((rows, setpoints, 2), np.int8),
            decimals=np.zeros(rows, np.int64),
            dead_time=np.zeros(rows, np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One sensor's outlooks, end to end."""
        if len(parts) == 1:
            return parts[0]
        columns: list[Any] = [np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS]
        return cls(parts[0].sensor, *columns)

    def at(self, times: Times) -> Self:
        """The newest row at each of these times, or else the first."""
        if len(times) == len(self.times) and (times == self.times).all():
            return self
        rows = self.times[1:].searchsorted(times, "right")
        return type(self)(self.sensor, *(getattr(self, name)[rows] for name in _COLUMNS))


_COLUMNS = [each.name for each in fields(Outlook)][1:]
