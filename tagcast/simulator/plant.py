"""What the simulated plants and the playback of a file have in common."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tagcast.errors import UserError
from tagcast.events import Record, Sample, Series
from tagcast.simulator.faults import Faults
from tagcast.times import DAY, parse_time

START = parse_time("2024-03-11T00:00:00Z")

Row = Sequence[float | str | None]  # one value for each tag that is not a lab's; None where there is no sample


@dataclass(frozen=True)
class TagInfo:
    """What a plant tells its clients about one of its tags."""

    name: str
    unit: str = ""
    description: str = ""
    # "heat" is the id that comes with a row; "lab_heat" is the id that comes with a result.
    role: Literal["input", "heat", "lab", "lab_heat"] = "input"
    limits: tuple[float, float] | None = None  # what a setpoint accepts; None for a tag that is read-only
    price: float | None = None  # of one more unit for an hour

    @property
    def writable(self) -> bool:
        return self.limits is not None

    @property
    def text(self) -> bool:
        return self.role in ("heat", "lab_heat")


class PlantSource(ABC):
    """A source of rows in time order, and of lab results that come late."""

    def __init__(self, name: str, tags: Iterable[TagInfo], sensors: Mapping[str, Mapping[str, Any]], start: int):
        self.name = name
        self.tags = {tag.name: tag for tag in tags}
        self.sensors = sensors  # the `[sensors]` of a plant.toml that suits it, without the outputs
        self.now = start  # the time of the latest row
        self.next_time: int | None = start  # of the row to come; None once a playback has ended
        self._columns = [tag.name for tag in self.tags.values() if tag.role in ("input", "heat")]
        self._pending: list[tuple[int, int, Sample]] = []
        self._order = itertools.count()

    @abstractmethod
    def _row(self) -> Row:
        """Move the plant to `now`, and set `next_time`."""

    @abstractmethod
    def truth(self) -> dict[str, float]:
        """What a perfect lab would find in a sample taken now."""

    def write(self, tag: str, value: float) -> None:
        """Move a setpoint, from the next row on."""
        raise UserError(f"{tag} is not a setpoint of {self.name}")

    def _report(self, result: Sample, arrival: int) -> None:
        heapq.heappush(self._pending, (arrival, next(self._order), result))

    def _advance(self, time: int) -> tuple[Row, list[tuple[int, Sample]]]:
        self.now = time
        row = self._row()
        arrived = []
        while self._pending and self._pending[0][0] <= time:
            arrival, _, result = heapq.heappop(self._pending)
            arrived.append((arrival, result))
        return row, arrived

    def step(self) -> list[Sample]:
        """The next row in delivery order: its inputs, the lab results that have arrived by then, and its heat id.

        The id comes last because it asks for a forecast, which should know all the rest.
        """
        time = self.next_time
        if time is None:
            return []
        row, arrived = self._advance(time)
        samples = [Sample(tag, time, value) for tag, value in zip(self._columns, row, strict=True) if value is not None]
        heat = [samples.pop()] if samples and self.tags[samples[-1].tag].role == "heat" else []
        return samples + [result for _, result in arrived] + heat

    def run(self, until: int) -> Iterator[Sample]:
        """The samples of every row still to come before `until`."""
        while self.next_time is not None and self.next_time < until:
            yield from self.step()

    def record(self, days: float) -> Record:
        """Run for so long and return the history. Results still in the lab at its end come with later steps."""
        until = (self.next_time or 0) + round(days * DAY)
        times: list[int] = []
        rows: list[Row] = []
        results: list[tuple[int, Sample]] = []
        while self.next_time is not None and self.next_time < until:
            row, arrived = self._advance(self.next_time)
            results += arrived
            if any(value is not None for value in row):
                times.append(self.now)
                rows.append(row)
        results.sort(key=lambda result: result[1].time or 0)
        series = {}
        for name, tag in self.tags.items():
            if name in self._columns:
                at = self._columns.index(name)
                stamps = [time for time, row in zip(times, rows, strict=True) if row[at] is not None]
                series[name] = _series(tag, stamps, [row[at] for row in rows if row[at] is not None])
            else:
                own = [(result.time, result.value, arrival) for arrival, result in results if result.tag == name]
                series[name] = _series(tag, *([entry[part] for entry in own] for part in range(3)))
        return Record(series, np.array(times, np.int64))


def _series(tag: TagInfo, times: list[Any], values: list[Any], arrived: list[Any] | None = None) -> Series:
    return Series(
        np.array(times, np.int64),
        np.full(len(values), math.nan) if tag.text else np.array(values, np.float64),
        values if tag.text else None,
        None if arrived is None else np.array(arrived, np.int64),
        tag.unit,
        tag.description,
    )


class SimulatedPlant(PlantSource):
    """A plant that is computed: it never ends, takes setpoints, and can have faults."""

    def __init__(
        self,
        name: str,
        tags: Sequence[TagInfo],
        sensors: Mapping[str, Mapping[str, Any]],
        start: int,
        seed: int,
        faults: Iterable[str],
    ) -> None:
        super().__init__(name, tags, sensors, start)
        self.faults = Faults(faults, seed, start)
        self._written: dict[str, float] = {}  # these overrule the plant's own crew for good
        inputs = [tag for tag in tags if tag.role == "input"]
        self._instruments = [at for at, tag in enumerate(inputs) if not tag.writable]

    def write(self, tag: str, value: float) -> None:
        limits = self.tags[tag].limits if tag in self.tags else None
        if limits is None:
            super().write(tag, value)
        elif not limits[0] <= value <= limits[1]:
            raise UserError(f"{tag} takes {limits[0]:g} to {limits[1]:g}, not {value:g}")
        self._written[tag] = float(value)
