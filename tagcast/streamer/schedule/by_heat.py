"""The schedule of a process that runs in heats or batches."""

import heapq
import math
from collections.abc import Callable, Sequence

import numpy as np

from tagcast.arrays import Floats, Mask, Times
from tagcast.config import SensorConfig
from tagcast.errors import UserError
from tagcast.events import Action, LabResult, SampleKind, Series
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.labels import label, labels_of
from tagcast.streamer.schedule.base import Placement, Schedule
from tagcast.streamer.schedule.heats import KEPT, Heat, Heats
from tagcast.times import DAY, NEVER

_OF_CYCLE = 0.75  # of the time in which the ids wrap: how far from its heat a sample can lie
_WORTH_REVISING = 0.05  # of the band's width. A forecast that moves less is not issued again


class ByHeat(Schedule):
    """A heat is forecast when its id shows, and again when an input changes while that forecast is valid."""

    holds_forecast = True
    has_lags = False

    def __init__(self, config: SensorConfig, tag: str) -> None:
        super().__init__()
        self.tags = (tag,)
        self._valid_for, self._grace = config.valid_for, max(config.wait, 1)
        self._heats = Heats()
        self._shown = ""  # the id that the tag shows now
        self._shown_at = NEVER  # the stamp that it came with
        self._values: dict[str, float] = {}  # each input's newest
        self._due: list[int] = []  # a heap of the starts and changes that have not been taken
        self._open_until = NEVER  # the end of the newest forecast's validity
        self._last_issued = NEVER, -1, np.full(3, np.nan)  # its time, status, and value with its bounds

    def add(self, time: int, value: float | str, after: int, kind: SampleKind = "live") -> None:
        """A new heat starts at `time`, or just after `after` if that has passed.

        One that is read back when it is over gets no forecast. It keeps its own time, so that its result finds it.
        """
        heat_id = label(value)
        if not heat_id or heat_id == self._shown or self._heats.has_started(heat_id, time):
            return
        is_over = kind != "live" and time + (self._valid_for if kind == "initial" else 0) <= after
        if kind != "live" and time <= (self._heats.last.start if is_over else self._shown_at):
            return
        self._shown, self._shown_at = heat_id, time
        if self._heats.is_new(heat_id, time):
            start = time if is_over else max(time, after + 1, self._heats.last.start + 1)
            self._heats.add(Heat(start, heat_id))
            heapq.heappush(self._due, start)

    def add_series(self, series: Series, after: int) -> None:
        for time, heat_id in zip(series.times.tolist(), labels_of(series), strict=True):
            self.add(time, heat_id, after)

    def add_ticks(self, times: Times) -> None:
        """The heats alone say when to forecast."""

    def note_input(self, tag: str, time: int, value: float, after: int) -> None:
        before = self._values.get(tag, math.nan)
        self._values[tag] = value
        if value != before and not (math.isnan(value) and math.isnan(before)):
            heapq.heappush(self._due, max(time, after + 1))

    def note_inputs(self, times: Times, values: Floats) -> None:
        comparable = np.nan_to_num(values, nan=np.inf)
        self._due += times[comparable != np.append(np.nan, comparable[:-1])].tolist()
        heapq.heapify(self._due)

    def next_row(self, after: int) -> int | None:
        return self._due[0] if self._due else None

    def take(self, after: int, until: int, most: int) -> tuple[Times, Mask]:
        times: list[int] = []
        while self._due and self._due[0] <= until and len(times) < most:
            time = heapq.heappop(self._due)
            if time > after and (self._heats.starts_at(time) or self._revises(time)):
                times.append(time)
                after, self._open_until = time, time + self._valid_for
        return np.array(times, np.int64), np.ones(len(times), bool)

    def to_issue(
        self, times: Times, forecast: Callable[[], ForecastBlock], is_measured: Callable[[Heat], bool]
    ) -> Mask:
        """A heat's first forecast, and those that change it before its result is in.

        In a batch with stages, a narrower band is a change too, and no forecast is left to expire.
        """
        block, wanted = forecast(), np.zeros(len(times), bool)
        has_stages = len(self.stages.starts) > 0
        numbers = np.column_stack([block.value, block.lower, block.upper])
        least_moves = _WORTH_REVISING * np.nan_to_num(block.upper - block.lower)
        for row, time in enumerate(times.tolist()):
            heat = self._heats.at(time)
            issued, status, before = self._last_issued
            moved = abs(numbers[row] - before) > least_moves[row]
            is_news = moved[0] or block.status[row] != status
            is_news |= has_stages and (moved.any() or time >= issued + self._valid_for // 2)
            if heat and (heat.start == time or (is_news and not is_measured(heat))):
                wanted[row] = True
                self._last_issued = time, block.status[row], numbers[row]
        return wanted

    def lag_edges(self, cadence: int) -> Times:
        return np.array([0, 1])

    def place(self, result: LabResult, has_time: bool) -> Placement | None:
        heat = self._heat_of(result, has_time)
        if heat is None:
            return None
        # A result that bears the heat's own start says nothing of when the blow was. A batch is sampled at its end.
        usual = result.arrived if len(self.stages.starts) else heat.start + self._valid_for // 2
        blown = result.sampled if result.sampled > heat.start else usual
        latest = min(blown, self._heats.next_start(heat.start) - 1, result.arrived - 1)
        return Placement(heat.start, max(latest, heat.start), heat.id)

    def place_entry(self, action: Action, now: int) -> tuple[int | None, str | None]:
        if action.kind == "move":
            raise UserError("a heat's result has no sample time of its own; reject it, and enter it for the right heat")
        heat = self._heats.latest(action.key or "", now)
        if heat is None:
            raise UserError(f"there is no recent heat {action.key!r}")
        return heat

    def row_serves(self, row_time: int, cadence: float, time: int) -> bool:
        return row_time == time

    def heats_at(self, times: Times) -> list[str | None]:
        return [heat.id if heat else None for heat in map(self._heats.at, times.tolist())]

    def starts_at(self, times: Times) -> Times:
        heats = {time: self._heats.at(time) for time in times.tolist()}
        return np.array([heat.start if heat else time for time, heat in heats.items()], np.int64)

    def recent_heats(self, until: int, count: int) -> list[Heat]:
        started = self._heats.count_started(until)
        return self._heats.between(started - count, started)[::-1]

    def forget(self, now: int) -> None:
        old = self._heats.count_started(now) - KEPT
        if old > KEPT:
            self._heats = Heats(self._heats.between(old))

    def snapshot(self) -> list[tuple[int, str]]:
        return list(self._heats.between(len(self._heats) - KEPT))

    def restore(self, state: Sequence[tuple[int, str]], until: float, last_row: int) -> None:
        heats = sorted(Heat(start, heat_id) for start, heat_id in state if start <= until)
        self._heats = Heats(heats)
        self._due = [heat.start for heat in heats if heat.start > last_row]
        self._shown_at, self._shown = self._heats.last
        self._open_until = last_row + self._valid_for

    def _heat_of(self, result: LabResult, has_time: bool) -> Heat | None:
        """By its id, or else the heat that was under way at its sample time."""
        if result.heat is None:
            return self._heats.at(result.sampled) if has_time else None
        # A sample time that was reckoned from the usual delay may lie a little before the heat's start.
        ends = (min(result.sampled + ahead, result.arrived) for ahead in (0, self._valid_for, DAY))
        before, near, later = (self._heats.latest(result.heat, end) for end in ends)
        if not has_time:
            return near or later
        # Where ids wrap, a heat that began during a stop must not be taken for its namesake of another cycle.
        nearest = min(
            filter(None, (before, near, later)), key=lambda heat: abs(result.sampled - heat.start), default=None
        )
        if nearest is None or abs(result.sampled - nearest.start) <= self._valid_for:
            return nearest
        is_within_cycle = abs(result.sampled - nearest.start) <= _OF_CYCLE * self._heats.cycle
        return nearest if is_within_cycle and not self._heats.may_have_returned(nearest, result.sampled) else None

    def _revises(self, time: int) -> bool:
        """Whether a change may be one of this heat's charge. Changes that come together count once, at the last."""
        next_heat_follows = self._heats.next_start(time) <= time + self._grace
        more_follow = bool(self._due) and self._due[0] // self._grace == time // self._grace
        return time <= self._open_until and not next_heat_follows and not more_follow
