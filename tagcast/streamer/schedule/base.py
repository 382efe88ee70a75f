"""The interface that a periodic sensor and a sensor by heat share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tagcast.arrays import Floats, Mask, Times
from tagcast.events import Action, LabResult, SampleKind, Series
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.schedule.heats import Heat
from tagcast.streamer.schedule.stages import Stages


class Placement(NamedTuple):
    """Where a lab sample belongs. It is paired with the last tick from `sampled` to `latest`, or else at `sampled`."""

    sampled: int  # the time that it is filed under
    latest: int
    heat: str | None = None


class Schedule(ABC):
    """Says when inputs are read, which rows are ticks, and where a lab sample belongs.

    The methods that take in tags do nothing by default, as suits a schedule that follows the clock alone.
    """

    holds_forecast: ClassVar[bool]  # no tick is sure to follow soon, so the time until the next one is no outage
    has_lags: ClassVar[bool]  # an input's effect takes time to show in the forecast

    step = 0  # between rows; 0 if they are not evenly spaced
    tags: tuple[str, ...] = ()  # what it reads besides the inputs

    def __init__(self) -> None:
        self.stages = Stages()  # only heats ever have any

    @abstractmethod
    def next_row(self, after: int) -> int | None:
        """The next time at which the inputs are to be read, if that is known."""

    @abstractmethod
    def take(self, after: int, until: int, most: int) -> tuple[Times, Mask]:
        """The next row times, at `most` so many, and which of them are ticks."""

    @abstractmethod
    def add_ticks(self, times: Times) -> None:
        """Takes ticks from the caller."""

    def to_issue(
        self, times: Times, forecast: Callable[[], ForecastBlock], is_measured: Callable[[Heat], bool]
    ) -> Mask:
        """Which ticks are published.

        `forecast` previews them, and `is_measured` says if a heat's result is in.
        """
        return np.ones(len(times), bool)

    @abstractmethod
    def lag_edges(self, cadence: int) -> Times:
        """The ages that bound the columns of a profile, for inputs of this cadence."""

    @abstractmethod
    def place(self, result: LabResult, has_time: bool) -> Placement | None:
        """Where a result's sample belongs. None if that cannot be told."""

    @abstractmethod
    def place_entry(self, action: Action, now: int) -> tuple[int | None, str | None]:
        """The sample time and the heat that an operator's entry or move names. A UserError if it cannot be done."""

    @abstractmethod
    def row_serves(self, row_time: int, cadence: float, time: int) -> bool:
        """Whether the inputs of a row, with this cadence, still apply at a later time."""

    def heats_at(self, times: Times) -> list[str | None] | None:
        """The id of the heat under way at each time. None without heats."""
        return None

    def starts_at(self, times: Times) -> Times:
        """The start of the heat under way at each time, or else that time itself."""
        return times

    def recent_heats(self, until: int, count: int) -> list[Heat]:
        """The newest first."""
        return []

    def add(self, time: int, value: float | str, after: int, kind: SampleKind = "live") -> None:
        """Takes a value of one of its `tags`. Everything up to `after` has been issued."""
        return

    def add_series(self, series: Series, after: int) -> None:
        """Takes many values of one of its `tags`."""
        return

    def note_input(self, tag: str, time: int, value: float, after: int) -> None:
        """Hears of an input's sample."""
        return

    def note_inputs(self, times: Times, values: Floats) -> None:
        """Hears of many samples of one input."""
        return

    def forget(self, now: int) -> None:
        """Drops what no lab result can name any more."""
        return

    def snapshot(self) -> list[tuple[int, str]]:
        """The start and id of each recent heat."""
        return []

    def restore(self, state: Sequence[tuple[int, str]], until: float, last_row: int) -> None:
        """What is stamped after `until` is left out."""
        return
