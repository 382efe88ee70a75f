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
    """The values, any companions and any cancellations, each with its arrival, in that order."""
    lab, late = record.series[config.lab], _lateness(config, record)
    name = config.lab_heat or config.lab_time or ""
    companions = _cells(record.series[name], as_text=bool(config.lab_heat)) if name in record.series else []
    heats = {time: cell for time, cell in companions if config.lab_heat and isinstance(cell, str)}
    has_times_apart = bool(companions) and not config.lab_heat
    # In a table of results each row is whole, and needs no companion.
    is_table = lab.arrived is not None or (bool(name) and not companions) or (lab.is_table and not has_times_apart)
    known = arrivals(config, record).tolist()
    messages = []
    for sample, arrived in zip(_rows(config.lab, lab), known, strict=True):
        if is_table:
            heat, revised = sample.heat or heats.get(sample.time or 0), None if lab.arrived is None else arrived
            messages.append((sample._replace(heat=heat, reported=arrived, revised=revised), arrived))
        else:
            messages.append((sample, arrived))
    if not is_table:
        messages += [(Sample(name, time, cell, imported=True), time + late) for time, cell in companions]
    for sample in lab.cancelled:
        time = sample.time or 0
        arrived = time + late if lab.arrived is None else max(sample.reported or time, time)
        heat = sample.heat or heats.get(time)
        messages.append((sample._replace(tag=config.lab, heat=heat, reported=arrived, imported=True), arrived))
    return sorted(messages, key=lambda message: message[1])


def _rows(tag: str, lab: Series) -> list[Sample]:
    """Each of a lab's values, with what its row calls the sample."""
    blanks = [None] * len(lab.times)
    stamps = blanks if lab.stamps is None else lab.stamps.tolist()
    columns = lab.times.tolist(), lab.values.tolist(), lab.sample_ids or blanks, lab.heats or blanks, stamps
    return [
        Sample(tag, time, value, heat=heat or None, sample_id=name or None, stamp=stamp, held=lab.held, imported=True)
        for time, value, name, heat, stamp in zip(*columns, strict=True)
    ]


def _lateness(config: SensorConfig, record: Record) -> int:
    """From a message's stamp to its arrival. Without its companion, a result's stamp is its sample time."""
    stamped_on_arrival = config.lab_stamp == "reported" or config.lab_time in record.series
    return 0 if stamped_on_arrival else config.lab_delay


def _cells(series: Series, as_text: bool) -> list[tuple[int, float | str]]:
    """Each time with its cell. A heat id stays text, as it may have leading zeros; a time is a number if it can be."""
    texts = series.labels or [""] * len(series.times)
    cells = zip(series.times.tolist(), series.values.tolist(), texts, strict=True)
    return [(time, text if text and (as_text or math.isnan(value)) else value) for time, value, text in cells]
