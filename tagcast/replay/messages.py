"""A record's lab columns as the messages that a live sensor would have received."""

import math

import numpy as np
from numpy.typing import NDArray

from tagcast.config import SensorConfig
from tagcast.events import Record, Sample, Series


def arrivals(config: SensorConfig, record: Record) -> NDArray[np.int64]:
    """When each of the lab's results was known: as the file says, or else by what its stamp means."""
    lab = record.series[config.lab]
    return lab.times + _lateness(config, record) if lab.arrived is None else np.maximum(lab.arrived, lab.times)


def lab_messages(config: SensorConfig, record: Record) -> list[tuple[Sample, int]]:
    """The values and any companions, each with its arrival, in that order."""
    lab, known = record.series[config.lab], arrivals(config, record).tolist()
    name = config.lab_heat or config.lab_time or ""
    companions = _cells(record.series[name], as_text=bool(config.lab_heat)) if name in record.series else []
    rows = zip(lab.times.tolist(), lab.values.tolist(), known, strict=True)
    if lab.arrived is not None or (name and not companions):
        # A table of results: each row is whole, and needs no companion.
        heats = {time: cell for time, cell in companions if config.lab_heat and isinstance(cell, str)}
        messages = [
            (Sample(config.lab, time, value, heat=heats.get(time), reported=arrived), arrived)
            for time, value, arrived in rows
        ]
    else:
        messages = [(Sample(config.lab, time, value), arrived) for time, value, arrived in rows]
        late = _lateness(config, record)
        messages += [(Sample(name, time, cell), time + late) for time, cell in companions]
    return sorted(messages, key=lambda message: message[1])


def _lateness(config: SensorConfig, record: Record) -> int:
    """From a message's stamp to its arrival. Without its companion, a result's stamp is its sample time."""
    stamped_on_arrival = config.lab_stamp == "reported" or config.lab_time in record.series
    return 0 if stamped_on_arrival else config.lab_delay


def _cells(series: Series, as_text: bool) -> list[tuple[int, float | str]]:
    """Each time with its cell. A heat id stays text, as it may have leading zeros; a time is a number if it can be."""
    texts = series.labels or [""] * len(series.times)
    cells = zip(series.times.tolist(), series.values.tolist(), texts, strict=True)
    return [(time, text if text and (as_text or math.isnan(value)) else value) for time, value, text in cells]
