"""Setpoint advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.config.advice import AdviceConfig
from tagcast.events import Advice
from tagcast.models.base import Example
from tagcast.streamer.feed import Floats, Times


@dataclass(frozen=True, slots=True)
class Situation:
    """What advice goes by, a row per tick. Columns follow the sensor's inputs."""

    sensor: str
    times: Times
    profiles: Floats  # see models.base.Example
    current: Floats  # each input's last accepted value
    flags: NDArray[np.uint8]  # each input's checks.Flag
    status: NDArray[np.int8]  # of the forecast for now; a stopped line makes it bad
    reason: NDArray[Any]
    forecast: Floats
    warming_up: bool
    valid_for: int


@dataclass(frozen=True, slots=True)
class AdviceBlock:
    """The advice for one tag, a row per tick."""

    def __iter__(self) -> Iterator[Advice]:
        raise NotImplementedError

    def columns(self) -> dict[str, Any]:
        """The columns of `replay --advice`."""
        raise NotImplementedError


class Adviser:
    def __init__(self, config: AdviceConfig, inputs: Sequence[str], lags: Times) -> None:
        raise NotImplementedError

    def learn(self, example: Example) -> None: ...

    def rebuild(self, examples: Sequence[Example], resets: Sequence[int]) -> None: ...

    def reset_bias(self, time: int) -> None: ...

    def advise(self, situation: Situation) -> list[AdviceBlock]:
        raise NotImplementedError
