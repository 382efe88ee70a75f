"""From files or a table to what a replay runs on: a record, and without a config the sensors too."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError

from tagcast.adapters.files import read_record, read_time
from tagcast.config import Plant, SensorConfig
from tagcast.config.load import explain
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.read_options import ReadOptions
from tagcast.replay.lab_columns import delay_lab_columns
from tagcast.times import NEVER, format_time

T = TypeVar("T")

_DELAY_WITHOUT_TIMES = "10min"  # heats without times are read an hour apart, so each result is in before the next


@dataclass(frozen=True)
class Exports:
    """The files or tables to replay, how to read them, and the period to keep, as the user wrote its ends."""

    sources: Sequence[Path | pl.DataFrame]
    reading: ReadOptions
    start: str | None = None
    end: str | None = None

    def read(self, labs: Sequence[str], companions: Collection[str] = (), **wanted: Any) -> Record:
        """`wanted` is for `read_record`."""
        zone = self.reading.timezone
        start = NEVER if self.start is None else read_time(self.start, zone, "--from")
        end = -NEVER if self.end is None else read_time(self.end, zone, "--to")
        if start >= end:
            raise UserError(f"--from {self.start} is not before --to {self.end}")
        record = read_record(self.sources, labs, reading=self.reading, **wanted)
        return record if self.start is None and self.end is None else _between(record, start, end, labs, companions)


def sensor_from(settings: Mapping[str, Any], **found: Any) -> SensorConfig:
    """`settings` are a sensor's keys from options, None where not given. `found` fills those in."""
    given = {key: value for key, value in settings.items() if value is not None}
    try:
        return SensorConfig.model_validate({"lab_stamp": "sampled"} | found | given)
    except ValidationError as error:
        key, colon, what = explain(error)[0].partition(": ")
        name = "--" + key.partition("s[")[0].replace("_", "-")
        raise UserError(f"{name}: {what}" if colon else key) from None


def read_for_targets(
    exports: Exports, targets: Sequence[Mapping[str, Any]], inputs: Sequence[str] | None, exclude: Sequence[str] | None
) -> tuple[list[SensorConfig], Record]:
    """A sensor for each of `targets`, on the columns of the exports themselves. Each is a sensor's settings.

    One target is an input of another only if `inputs` names it.
    """
    labs = [each["lab"] for each in targets]
    for settings in targets:  # a mistyped option should not wait for the files
        if labs.count(settings["lab"]) > 1:
            raise UserError(f"--target names {settings['lab']} twice")
        named = [tag for tag in inputs or settings.get("known") or () if len(labs) == 1 or tag != settings["lab"]]
        sensor_from(settings, lab_delay="0s", inputs=named)
    labels = list(dict.fromkeys(each[key] for each in targets for key in ("heat", "grade") if each.get(key)))
    by_heat = all(each.get("heat") for each in targets)
    record = exports.read(labs, inputs=inputs, exclude=exclude or (), labels=labels, by_heat=by_heat)
    usable = [tag for tag in record.series if tag not in labels and (tag not in labs or tag in (inputs or ()))]
    sensors = [
        sensor_from(each, lab_delay=_usual_delay(each, record), inputs=[tag for tag in usable if tag != each["lab"]])
        for each in targets
    ]
    return sensors, delay_lab_columns(record, sensors)


def one_for_each(option: str, given: Sequence[T] | None, targets: Sequence[str]) -> Sequence[T | None]:
    """An option's value for each target: it is given once for all, or once for each, in their order.

    >>> one_for_each("--lab-delay", ["1h"], ["a", "b"])
    ['1h', '1h']
    """
    if not given:
        return [None] * len(targets)
    if len(given) == 1:
        return [given[0]] * len(targets)
    if len(given) != len(targets):
        counted = f"{len(targets)} target{'s' * (len(targets) > 1)}"
        raise UserError(f"{option} is given {len(given)} times for {counted}; give one for all, or one for each")
    return given


def _usual_delay(settings: Mapping[str, Any], record: Record) -> str:
    """The lab delay to use where the settings state none."""
    lab = record.series[settings["lab"]]
    if lab.arrived is not None:
        return f"{max(int(np.median(lab.arrived - lab.times)), 0)}ms"
    if record.time_source == "row-order" or settings.get("lab_delay") is not None:
        return _DELAY_WITHOUT_TIMES
    raise UserError(
        f"--lab-delay is needed, such as --lab-delay 2h: the file does not say when results of {settings['lab']} "
        "were known"
    )


def read_for_plant(exports: Exports, plant: Plant) -> Record:
    """The columns that a config's sensors need."""
    sensors = list(plant.sensors.values())
    labs = list(dict.fromkeys(sensor.lab for sensor in sensors))
    labels = list(dict.fromkeys(tag for sensor in sensors for tag in (sensor.heat, sensor.grade) if tag))
    tags = dict.fromkeys(tag for name in plant.sensors for tag in plant.process_tags(name))
    inputs = [tag for tag in tags if tag not in (*labs, *labels)]
    wanted: dict[str, Any] = {"inputs": inputs, "by_heat": all(sensor.heat for sensor in sensors)}
    companions = [tag for sensor in sensors for tag in (sensor.lab_heat, sensor.lab_time) if tag]
    try:
        record = exports.read(labs, companions, labels=[*labels, *companions], **wanted)
    except UserError:
        if not companions:
            raise
        # Many exports file each result under its sample time already, and leave the companion tags out.
        record = exports.read(labs, labels=labels, **wanted)
        record.notes.append(f"Without {', '.join(companions)}, each result counts as sampled at its row's time.")
    return delay_lab_columns(record, sensors, plant.tags)


def _between(record: Record, start: int, end: int, labs: Collection[str], companions: Collection[str]) -> Record:
    """The record from `start` to `end`, both included. A process tag keeps the value that it had at the start."""
    rows = record.rows[(record.rows >= start) & (record.rows <= end)]
    if not len(rows):
        whole = f"{format_time(record.rows[0])} to {format_time(record.rows[-1])}"
        raise UserError(f"no row lies within --from and --to; the record runs from {whole}")
    series = {}
    for name, each in record.series.items():
        if name in labs or name in companions:
            first = int(each.times.searchsorted(start))
        else:
            first = max(int(each.times.searchsorted(rows[0], "right")) - 1, 0)
        series[name] = cut_series(each, np.arange(first, each.times.searchsorted(end, "right")))
        if name in labs and not len(series[name].times):
            raise UserError(f"{name} has no lab result within --from and --to")
    return replace(record, series=series, rows=rows)


def cut_series(series: Series, rows: NDArray[np.intp]) -> Series:
    """Only these entries, in every field that has a cell for each."""
    cut: dict[str, Any] = {}
    for name, cells in vars(series).items():
        if isinstance(cells, np.ndarray):
            cut[name] = cells[rows]
        elif isinstance(cells, list):
            cut[name] = [cells[row] for row in rows]
    return replace(series, **cut)
