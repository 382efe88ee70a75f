"""`tagcast.evaluate`: a replay on a table of your own, for scripts and notebooks."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from tagcast.adapters.frames import TableKind, to_polars
from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.read_options import ReadOptions
from tagcast.replay import Job, backtest, plant_jobs
from tagcast.replay.output import TIME_COLUMNS, advice_table, forecast_table
from tagcast.replay.parts import parts_table
from tagcast.replay.reading import Exports, read_for_plant, read_for_target
from tagcast.report import write_report
from tagcast.report.notebook import notebook_html
from tagcast.report.summary import sensor_summary
from tagcast.report.verdict import judge
from tagcast.streamer import WhatIf

_KEYWORDS = {"--from": "start", "--to": "end", "--horizon": "horizons"}  # where they differ from the option's name
_GAIN_COLUMNS = {"gain": float, "gain_low": float, "gain_high": float, "dead_time": float, "influence": float}


def evaluate(
    table: Any,
    target: str | None = None,
    *,
    lab_delay: str | timedelta | None = None,
    model: Any = None,
    horizons: Sequence[str | timedelta] | None = None,
    inputs: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    heat: str | None = None,
    grade: str | None = None,
    known: Mapping[str, Mapping[str, Any]] | None = None,
    spec: tuple[float, float] | None = None,
    transform: str | None = None,
    config: str | PathLike[str] | None = None,
    sensor: str | None = None,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    **reading: Any,
) -> "Evaluation":
    """Replays one sensor on a pandas or polars table, or a list of them, just as it would have run live.

    Give `target` and the sensor's keys, or a `config` and, if it has several, the `sensor`. `model` is a name, or any
    river or scikit-learn regressor. `reading` takes the reading options of `tagcast replay`, such as `timezone`.
    """
    options = ReadOptions(**reading)
    tables = [to_polars(each, bool(options.timezone)) for each in (table if isinstance(table, list) else [table])]
    exports = Exports([frame for frame, _ in tables], options, _text(start), _text(end))
    settings: dict[str, Any] = {"lab": target, "lab_delay": _text(lab_delay), "heat": heat, "grade": grade}
    settings |= {"known": known, "spec": spec, "transform": transform}
    settings["horizons"] = horizons and [_text(each) for each in _as_list(horizons)]
    try:
        if config is not None:
            if any(each is not None for each in (*settings.values(), inputs, exclude)):
                raise UserError("with `config`, the sensor's settings come from that file; only `model` overrides it")
            job, record = _from_config(exports, Path(config), sensor)
        elif target is not None:
            settings["model"] = model if isinstance(model, str) else None
            found, record = read_for_target(exports, settings, inputs and _as_list(inputs), _as_list(exclude or ()))
            job = Job(target, found, record, {})
        else:
            raise UserError('say what to forecast: target="COLUMN", or config="plant.toml"')
    except UserError as error:
        raise UserError(re.sub(r"(?<!\S)--[a-z][a-z-]*", _as_keyword, str(error))) from None
    return Evaluation(job, record, model, tables[0][1], options.timezone)


class Evaluation:
    """What a replay of one sensor gave. Its tables are of the kind that was passed in."""

    def __init__(self, job: Job, record: Record, model: Any, kind: TableKind, zone: str | None) -> None:
        self._run = partial(backtest, *job, model=model)
        self._record, self._tags, self._kind, self._zone = record, job.tags, kind, zone
        self.backtest = self._run()
        self.verdict = judge(self.backtest.results)
        self.notes = list(record.notes)  # what was left out of the table, or assumed

    @cached_property
    def summary(self) -> dict[str, Any]:
        """This sensor's part of `--summary`."""
        return sensor_summary(self.backtest)

    @cached_property
    def forecasts(self) -> Any:
        """The columns of `--out`."""
        return self._kind.table(forecast_table([self.backtest]), TIME_COLUMNS)

    @cached_property
    def advice(self) -> Any:
        """The columns of `--advice`."""
        return self._kind.table(advice_table([self.backtest]), TIME_COLUMNS)

    @cached_property
    def parts(self) -> Any:
        """The columns of `--explain`. It replays the table again."""
        return self._kind.table(parts_table([self._run(explain=True)]), times=("time",))

    @cached_property
    def gains(self) -> Any:
        """A row for each input, strongest first, and with grades for each grade. Dead times are in seconds."""
        grades = self.summary.get("grades") or {None: self.summary}
        rows = [
            {"grade": grade, "input": tag} | facts
            for grade, each in grades.items()
            for tag, facts in each["inputs"].items()
        ]
        schema = {"grade": str} if self.backtest.config.grade else {}
        return self._kind.table(pl.DataFrame(rows, schema=schema | {"input": str, **_GAIN_COLUMNS, "note": str}))

    def what_if(self, values: Mapping[str, float | str] | None = None, /, **more: float | str) -> WhatIf:
        """The forecast at the table's end, had these inputs long been at these values."""
        assert self.backtest.sensor is not None
        return self.backtest.sensor.what_if({**(values or {}), **more})

    def report(self, path: str | PathLike[str]) -> None:
        """Writes the report of `--report`. It replays the table again, for the curves and the suggested inputs."""
        write_report([self._run(study=True)], self._record, Path(path), self._zone, tags=self._tags)

    def __repr__(self) -> str:
        return f"<Evaluation of {self.backtest.name}: {self.verdict.headline}. {self.verdict.sentence}>"

    def _repr_html_(self) -> str:
        return notebook_html(self.backtest, self.verdict, self.notes)


def _from_config(exports: Exports, path: Path, name: str | None) -> tuple[Job, Record]:
    plant = load_config(path)
    names = list(plant.sensors)
    if name not in names and (name is not None or len(names) != 1):
        raise UserError(f"choose one of the sensors of {path} with sensor=: {', '.join(names)}")
    plant = plant.only([name or names[0]])
    record = read_for_plant(exports, plant)
    return plant_jobs(plant, record)[0], record


def _text(value: str | timedelta | datetime | None) -> str | None:
    """As it would be typed on the command line."""
    if isinstance(value, timedelta):
        return f"{round(value / timedelta(milliseconds=1))}ms"
    return None if value is None else str(value)


def _as_list(names: Any) -> list[Any]:
    return [names] if isinstance(names, str | timedelta) else list(names)


def _as_keyword(option: re.Match[str]) -> str:
    return _KEYWORDS.get(option[0]) or option[0][2:].replace("-", "_")
