"""What a sensor shows of itself."""

from dataclasses import dataclass

from tagcast.events import LabResult
from tagcast.reasons import InputFault


@dataclass(frozen=True, slots=True)
class InputView:
    """One process tag, as of the newest row."""

    tag: str
    used: float | None  # the last accepted value; None without one, and for a tag that is no input of the models
    fault: InputFault | None  # whether or not it lowers the status


@dataclass(frozen=True, slots=True)
class SensorView:
    """A sensor's state for people. The results are the sensor's own: read them, and change nothing."""

    now: int  # everything up to here has been issued
    grade: str | None
    inputs: tuple[InputView, ...]
    results: tuple[LabResult, ...]  # the last to arrive first
    waiting: tuple[LabResult, ...]  # received, and to be paired at the next tick
    heats: tuple[str, ...]  # the newest first
    exclusions: tuple[tuple[int, int], ...]
    paused: bool
    counts: dict[str, int]  # of what was set aside
