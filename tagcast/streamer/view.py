"""What a sensor shows of itself."""

from dataclasses import dataclass

from tagcast.control import MoveFinding
from tagcast.events import LabResult
from tagcast.reasons import InputFault
from tagcast.streamer.schedule import Heat


@dataclass(frozen=True, slots=True)
class InputView:
    """One process tag, as of the newest row."""

    tag: str
    used: float | None  # the last accepted value; None without one, and for a tag that is no input of the models
    fault: InputFault | None
    since: int | None  # when it got that fault
    lowers_status: bool  # the fault can move the forecast by a material part of the band


@dataclass(frozen=True, slots=True)
class SensorView:
    """A sensor's state for people. The results are the sensor's own: read them, and change nothing."""

    now: int  # everything up to here has been issued
    grade: str | None
    inputs: tuple[InputView, ...]
    results: tuple[LabResult, ...]  # the last to arrive first
    waiting: tuple[LabResult, ...]  # received, and to be paired at the next tick
    heats: tuple[Heat, ...]  # the newest first
    exclusions: tuple[tuple[int, int], ...]
    paused: bool
    bias_reset_at: int | None  # until a sample taken after that time has set the level
    moves: tuple[MoveFinding, ...]  # what the advice has learned of each setpoint, once the models are built
    counts: dict[str, int]  # of what was set aside
