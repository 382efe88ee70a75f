"""Inputs that are really lab values. An export files them under the sample's time, when nobody knew them yet."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tagcast.config import SensorConfig, Tag
from tagcast.events import Record, Series
from tagcast.times import format_duration

Times = NDArray[np.int64]

# A column cannot be told from the process data unless this share of the rows lies between the samples.
MIN_ROWS_BETWEEN_SAMPLES = 1 / 3
# A lab value lies between the samples at most this often, relative to the rows: some samples lack the target.
MAX_ENTRIES_BETWEEN_SAMPLES = 0.25
# A held lab value changes with most samples. A setpoint that now and then moves on the hour does not.
MIN_SAMPLES_WITH_A_CHANGE = 0.5
# What "nearly all" means, where an export may have lost or rounded a few cells.
NEARLY_ALL = 0.9
# What "most" means, where some results come late and some moves have other causes.
MOST = 0.75
# Fewer different values than this may equal the target's by chance.
MIN_REPEATED_VALUES = 5
# A column is "about as rare" as the target within this factor, if the rows outnumber it by as much.
RARE_FACTOR = 3
# A column with fewer entries than this is a constant or a setpoint.
MIN_OWN_SAMPLES = 10
# The middle half of the intervals between a lab's samples lies within this factor.
ROUTINE_SPREAD = 1.5
# A move that answers a result comes this near to its arrival, as a share of the time between samples.
NEAR_ARRIVAL = 1 / 8
# The search for a copy of the target looks at this many of a column's changes, and at most this many results back.
CHANGES_COMPARED, MAX_RESULTS_BACK = 200, 2000


def delay_lab_columns(
    record: Record, sensors: Collection[SensorConfig], tags: Mapping[str, Tag] | None = None
) -> Record:
    """The record with each lab value among the inputs moved to when it was known, and a note on each.

    The sensors' own labs stay as they are, since a replay already counts them from their arrival. So does a tag
    that is said to be sent `on_change`.
    """
    known_tags = {tag for each in sensors for tag in (*each.lab_tags, *each.label_tags, *(m.tag for m in each.moves))}
    known_tags |= {name for name, tag in (tags or {}).items() if tag.on_change}
    series, notes = dict(record.series), list(record.notes)
    labs = [(record.series[each.lab].times, _delays(each, record)) for each in sensors]
    # A column that is measured on the samples of several labs may belong to any, so it waits for the slowest.
    for sensor in sorted(sensors, key=lambda each: -each.lab_delay):
        lab = record.series[sensor.lab]
        delays = _delays(sensor, record)
        if not delays.any():
            continue
        for name, column in record.series.items():
            if name not in known_tags and (sign := _sign_of_a_lab(column, sensor, delays, record, labs)):
                known_tags.add(name)
                series[name] = _delayed(column, lab.times, delays)
                when = "each result's arrival" if lab.arrived is not None else f"{format_duration(delays[0])} later"
                notes.append(f"Took {name} as a lab value, since it {sign}: it counts from {when}.")
    return replace(record, series=series, notes=notes)


def _delays(sensor: SensorConfig, record: Record) -> Times:
    """How long after its stamp each of the sensor's results was known."""
    lab = record.series[sensor.lab]
    if lab.arrived is not None:
        return np.asarray(lab.arrived - lab.times).clip(min=0)
    stamped_on_arrival = sensor.lab_stamp == "reported" or sensor.lab_time in record.series
    return np.full(len(lab.times), 0 if stamped_on_arrival else sensor.lab_delay)


def _sign_of_a_lab(
    column: Series, sensor: SensorConfig, delays: Times, record: Record, labs: list[tuple[Times, Times]]
) -> str | None:
    """What shows the column to be a lab value, in words for the note; None for process data.

    `labs` has the sample times and the delays of every sensor's lab.
    """
    lab = record.series[sensor.lab]
    filled = np.isfinite(column.values) & (column.times >= lab.times[0]) & (column.times <= lab.times[-1])
    values = column.values[filled]
    is_new = np.append(False, values[1:] != values[:-1])
    if len(values) < 2 or np.count_nonzero(is_new) > RARE_FACTOR * len(lab.times):
        return None
    times = column.times[filled]
    changes = times[is_new]
    if _repeats_results(changes, values[is_new], lab, delays):
        return f"repeats earlier values of {sensor.lab}"
    if sensor.heat and _comes_with_each_heat(times, record.series[sensor.heat]):
        return None
    if _only_at_samples(times, lab.times, record.rows):
        return f"is filled only at the sample times of {sensor.lab}"
    changes_often = len(changes) >= MIN_SAMPLES_WITH_A_CHANGE * len(_within(lab.times, times))
    if changes_often and _only_at_samples(changes, lab.times, record.rows):
        return f"changes only at the sample times of {sensor.lab}"
    if not _is_rare(changes, lab.times, record.rows) and not _is_rare(times, lab.times, record.rows):
        return None
    if any(_follows_arrivals(changes, *each) for each in labs):
        return None
    if _is_rare(times, lab.times, record.rows):
        return "is filled about as rarely as lab results"
    if _keeps_a_routine(changes, lab.times):
        return "changes about as rarely and regularly as lab results"
    return None


def _is_rare(times: Times, samples: Times, rows: Times) -> bool:
    """No file tells a lab with samples of its own from a slow analyser. Taking it as late is the safe error."""
    return MIN_OWN_SAMPLES <= len(times) <= min(RARE_FACTOR * len(samples), len(rows) / RARE_FACTOR)


def _keeps_a_routine(times: Times, samples: Times) -> bool:
    """Whether these times are evenly spaced, and nearly as many as the samples. A setpoint's moves are neither."""
    short, long = np.percentile(np.diff(times), [25, 75])
    return bool(RARE_FACTOR * len(times) >= len(samples) and long <= ROUTINE_SPREAD * short)


def _follows_arrivals(times: Times, samples: Times, delays: Times) -> bool:
    """Whether these times keep to a lab's arrivals, like the moves of a setpoint that is corrected from them."""
    if not len(times) or len(samples) < 2:
        return False
    to_arrival, to_sample = _distances(times, np.sort(samples + delays)), _distances(times, samples)
    is_near = (to_arrival <= NEAR_ARRIVAL * np.median(np.diff(samples))) & (to_arrival < to_sample)
    return bool(is_near.mean() >= MOST)


def _distances(times: Times, others: Times) -> Times:
    """From each time to the nearest of the others, which are in order."""
    after = others.searchsorted(times).clip(1, len(others) - 1)
    return np.asarray(np.minimum(abs(times - others[after - 1]), abs(times - others[after])))


def _within(times: Times, span: Times) -> Times:
    return times[times.searchsorted(span[0]) : times.searchsorted(span[-1], "right")]


def _share_among(times: Times, others: Times) -> float:
    nearest = others[np.minimum(others.searchsorted(times), len(others) - 1)]
    return float(np.mean(nearest == times))


def _only_at_samples(times: Times, samples: Times, rows: Times) -> bool:
    """Whether these times keep to the samples, while the rows of the same period do not."""
    if not len(times) or len(times) * (1 - MAX_ENTRIES_BETWEEN_SAMPLES) > len(samples):
        return False
    rows = _within(rows, times)
    rows_between = 1 - _share_among(rows, samples) if len(rows) else 0.0
    entries_between = 1 - _share_among(times, samples)
    return rows_between >= MIN_ROWS_BETWEEN_SAMPLES and entries_between <= MAX_ENTRIES_BETWEEN_SAMPLES * rows_between


def _comes_with_each_heat(times: Times, heat: Series) -> bool:
    """A heat's charge stands on the row where the heat begins, and its result often does too."""
    ids = np.asarray(heat.labels or heat.values)
    starts = _within(heat.times[np.append(True, ids[1:] != ids[:-1])[: len(ids)]], times)
    return len(starts) > 0 and _share_among(starts, times) >= NEARLY_ALL


def _repeats_results(times: Times, values: NDArray[np.float64], lab: Series, delays: Times) -> bool:
    """Whether the values are those of the target, a steady number of results back."""
    step = len(times) // CHANGES_COMPARED + 1
    times, values = times[::step], values[::step]
    if len(np.unique(values)) < MIN_REPEATED_VALUES:
        return False
    # A copy from further back than the results that can be outstanding shows nothing early.
    outstanding = lab.times.searchsorted(lab.times + delays, "right") - np.arange(len(lab.times))
    back = np.arange(min(outstanding.max(), MAX_RESULTS_BACK) + 1)
    newest = lab.times.searchsorted(times, "right") - 1
    same = np.isclose(lab.values[np.maximum(newest - back[:, None], 0)], values, rtol=1e-6, atol=0)
    # A copy that is made on arrival falls now before the next sample, now after it.
    return bool((same[1:] | same[:-1]).mean(axis=1).max() >= NEARLY_ALL)


def _delayed(column: Series, samples: Times, delays: Times) -> Series:
    """Each entry moved by the delay of its sample. One that a later sample's entry overtakes is never current."""
    known = column.times + delays[np.maximum(samples.searchsorted(column.times, "right") - 1, 0)]
    keep = np.append(known[:-1] < np.minimum.accumulate(known[::-1])[::-1][1:], True)
    return replace(column, times=known[keep], values=column.values[keep])
