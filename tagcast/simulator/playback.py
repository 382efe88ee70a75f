"""A recorded history, played as if it were happening."""

import math

import numpy as np

from tagcast.config.write import toml_duration
from tagcast.errors import UserError
from tagcast.events import Record, Sample, Series
from tagcast.simulator.plant import PlantSource, Row, TagInfo
from tagcast.times import HOUR, MINUTE

_BATCH = 1024  # rows turned into Python values at a time


class Playback(PlantSource):
    """Plays a record once. A result in one of `labs` arrives when the record says, or else `lab_delay` late (1 h).

    Every other column that holds numbers is an input. Nothing can be written: the past does not move.
    """

    def __init__(self, record: Record, labs: list[str], lab_delay: int | None = None, name: str = "playback") -> None:
        missing = [lab for lab in labs if lab not in record.series]
        if missing:
            raise UserError(f"there is no column {missing[0]!r}; the columns are {', '.join(record.series)}")
        inputs = [tag for tag in numeric_columns(record) if tag not in labs]
        if not inputs:
            raise UserError(f"there is no column of numbers to play beside {', '.join(labs)}")
        self._inputs = [record.series[tag] for tag in inputs]
        self._labs = {lab: record.series[lab] for lab in labs}
        self._times = np.unique(np.concatenate([series.times for series in self._inputs]))
        self._played = 0
        self._batch: list[Row] = []
        tags = [
            TagInfo(tag, record.series[tag].unit, record.series[tag].description, "lab" if tag in labs else "input")
            for tag in [*inputs, *labs]
        ]
        every = int(np.median(np.diff(self._times))) if len(self._times) > 1 else MINUTE
        delays = {lab: _usual_delay(self._labs[lab]) if lab_delay is None else lab_delay for lab in labs}
        shared = {"inputs": inputs, "every": toml_duration(every)}
        sensors = {
            lab: {"lab": lab, "lab_stamp": "sampled", "lab_delay": toml_duration(delays[lab]), **shared} for lab in labs
        }
        super().__init__(name, tags, sensors, int(self._times[0]))
        for lab, series in self._labs.items():
            arrivals = series.times + delays[lab] if series.arrived is None else series.arrived
            results = zip(series.times.tolist(), series.values.tolist(), arrivals.tolist(), strict=True)
            for time, value, arrival in results:
                self._report(Sample(lab, time, value), arrival)

    def truth(self) -> dict[str, float]:
        """The latest sample of each lab, arrived or not: a record knows no better."""
        taken = {lab: series.values[series.times <= self.now] for lab, series in self._labs.items()}
        return {lab: float(values[-1]) if len(values) else math.nan for lab, values in taken.items()}

    def _row(self) -> Row:
        row: Row = [None] * len(self._inputs)
        if self._played < len(self._times):
            if self._played % _BATCH == 0:
                self._batch = list(zip(*map(self._cells, self._inputs), strict=True))
            row = self._batch[self._played % _BATCH]
            self._played += 1
        if self._played < len(self._times):
            self.next_time = int(self._times[self._played])
        else:  # results that outlast the rows still come, each at its own time
            self.next_time = min((arrival for arrival, _, _ in self._pending if arrival > self.now), default=None)
        return row

    def _cells(self, series: Series) -> list[float | None]:
        times = self._times[self._played : self._played + _BATCH]
        at = np.maximum(np.searchsorted(series.times, times, side="right") - 1, 0)
        cells = zip(series.values[at].tolist(), (series.times[at] == times).tolist(), strict=True)
        return [value if present else None for value, present in cells]


def numeric_columns(record: Record) -> list[str]:
    return [tag for tag, series in record.series.items() if np.isfinite(series.values).any()]


def _usual_delay(lab: Series) -> int:
    return HOUR if lab.arrived is None or not len(lab.times) else int(np.median(lab.arrived - lab.times))
