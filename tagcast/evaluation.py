"""`tagcast.evaluate`: a replay on a table of your own, for scripts and notebooks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from joblib import Parallel, delayed

from tagcast.adapters.frames import TableKind, to_polars
from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.read_options import ReadOptions
from tagcast.replay import Backtest, Job, backtest, plant_jobs, target_jobs
from tagcast.replay.jobs import advise_together, run_job, useful_workers
from tagcast.replay.output import TIME_COLUMNS, advice_table, forecast_table
from tagcast.replay.parts import parts_table
from tagcast.replay.reading import Exports, one_for_each, read_for_plant, read_for_targets
from tagcast.replay.sampling import with_sampling
from tagcast.report import write_report
from tagcast.report.document.notebook import notebook_html
from tagcast.report.findings.ranking import merit
from tagcast.report.findings.verdict import judge
from tagcast.report.summary import sensor_summary
from tagcast.streamer import WhatIf

_KEYWORDS = {"--from": "start", "--to": "end", "--horizon": "horizons"}  # where they differ from the option's name
_GAIN_COLUMNS = {"gain": float, "gain_low": float, "gain_high": float, "dead_time": float, "influence": float}
_RANKING_COLUMNS = {"target": str, "verdict": str, "ratio": float, "samples": int}
_RANKING_COLUMNS |= {"error": float, "labs_only_error": float, "coverage": float, "drivers": str}
_SAMPLING_COLUMNS = {"every": float, "error": float, "coverage": float, "samples": int}

Duration = str | timedelta


def evaluate(
    table: Any,
    target: str | Sequence[str] | None = None,
    *,
    lab_delay: Duration | Sequence[Duration] | Mapping[str, Duration] | None = None,
    model: Any = None,
    horizons: Sequence[Duration] | None = None,
    inputs: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    heat: str | None = None,
    grade: str | None = None,
    known: Mapping[str, Mapping[str, Any]] | None = None,
    spec: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
    transform: str | None = None,
    config: str | PathLike[str] | None = None,
    sensor: str | None = None,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    **reading: Any,
) -> Any:
    """Replays sensors on a pandas or polars table, or a list of them, just as they would have run live.

    Give `target` and the sensor's keys, or a `config` and, if it has several, the `sensor`. `model` is a name, or any
    river or scikit-learn regressor. `reading` takes the reading options of `tagcast replay`, such as `timezone`.

    One target gives an `Evaluation`, and a list of them `Evaluations`. `lab_delay` and `spec` may be dicts by target.
    """
    options = ReadOptions(**reading)
    tables = [to_polars(each, bool(options.timezone)) for each in (table if isinstance(table, list) else [table])]
    exports = Exports([frame for frame, _ in tables], options, _text(start), _text(end))
    shared: dict[str, Any] = {"heat": heat, "grade": grade, "known": known, "transform": transform}
    shared["horizons"] = horizons and [_text(each) for each in _as_list(horizons)]
    try:
        if config is not None:
            if any(each is not None for each in (target, lab_delay, spec, inputs, exclude, *shared.values())):
                raise UserError("with `config`, the sensor's settings come from that file; only `model` overrides it")
            jobs, record = _from_config(exports, Path(config), sensor)
        elif target is not None and len(target):
            shared["model"] = model if isinstance(model, str) else None
            targets = _target_settings(_as_list(target), lab_delay, spec, shared)
            found, record = read_for_targets(exports, targets, inputs and _as_list(inputs), _as_list(exclude or ()))
            jobs = target_jobs(found, record)
        else:
            raise UserError('say what to forecast: target="COLUMN", or config="plant.toml"')
    except UserError as error:
        raise UserError(re.sub(r"(?<!\S)--[a-z][a-z-]*", _as_keyword, str(error))) from None
    study = _Study(record, model, tables[0][1], options.timezone, jobs[1:] if jobs[0].partners else ())
    if target is None or isinstance(target, str):
        return Evaluation(study, jobs[0], study.with_joint_advice(jobs[0], backtest(*jobs[0], model=model)))
    return Evaluations(study, jobs)


@dataclass(frozen=True)
class _Study:
    """What the sensors of one call of `evaluate` share."""

    record: Record
    model: Any
    kind: TableKind
    zone: str | None
    partners: Sequence[Job]  # of a config's sensor that shares setpoints

    def with_joint_advice(self, job: Job, result: Backtest) -> Backtest:
        if not job.partners:
            return result
        return advise_together([job, *self.partners], [result, *self.run(self.partners)])[0]

    def run(self, jobs: Sequence[Job], **options: bool) -> list[Backtest]:
        """On all cores. Unlike the standard library's workers, joblib's need no guard in the user's script."""
        runs = (delayed(run_job)(job, {"model": self.model} | options) for job in jobs)
        return list(Parallel(useful_workers(jobs), max_nbytes=None)(runs))

    def report(self, jobs: Sequence[Job], path: str | PathLike[str], sampling: bool) -> None:
        backtests = list(map(self.with_joint_advice, jobs, self.run(jobs, study=True, survey=len(jobs) > 1)))
        if sampling:
            backtests = with_sampling(backtests, jobs, self.run)
        tags = {name: tag for job in jobs for name, tag in job.tags.items()}
        write_report(backtests, self.record, Path(path), self.zone, tags=tags)


class Evaluation:
    """What a replay of one sensor gave. Its tables are of the kind that was passed in."""

    def __init__(self, study: _Study, job: Job, result: Backtest) -> None:
        self._study, self._job, self._kind = study, job, study.kind
        self.backtest = result
        self.verdict = judge(result.results)
        self.notes = list(study.record.notes)  # what was left out of the table, or assumed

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
        return self._kind.table(parts_table(self._study.run([self._job], explain=True)), times=("time",))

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

    @cached_property
    def sampling(self) -> Any:
        """The rows of `--sampling`, with `every` in seconds. It replays the table three more times."""
        (result,) = with_sampling([self.backtest], [self._job], self._study.run)
        return self._kind.table(pl.DataFrame(sensor_summary(result)["sampling"], schema=_SAMPLING_COLUMNS))

    def what_if(self, values: Mapping[str, float | str] | None = None, /, **more: float | str) -> WhatIf:
        """The forecast at the table's end, had these inputs long been at these values."""
        if self.backtest.sensor is None:  # it stayed behind in a worker
            self.backtest = backtest(*self._job, model=self._study.model)
        assert self.backtest.sensor is not None
        return self.backtest.sensor.what_if({**(values or {}), **more})

    def report(self, path: str | PathLike[str], sampling: bool = False) -> None:
        """Writes the report of `--report`. It replays the table again, for the curves and the suggested inputs."""
        self._study.report([self._job], path, sampling)

    def __repr__(self) -> str:
        return f"<Evaluation of {self.backtest.name}: {self.verdict.headline}. {self.verdict.sentence}>"

    def _repr_html_(self) -> str:
        return notebook_html(self.backtest, self.verdict, self.notes)


class Evaluations(Mapping[str, Evaluation]):
    """The `Evaluation` of each target by its name, the one whose inputs help most first."""

    def __init__(self, study: _Study, jobs: Sequence[Job]) -> None:
        self._study, self._jobs = study, jobs
        evaluations = [Evaluation(study, job, result) for job, result in zip(jobs, study.run(jobs), strict=True)]
        evaluations.sort(key=lambda each: merit(each.verdict))
        self._by_name = {each.backtest.name: each for each in evaluations}
        self.notes = list(study.record.notes)

    def __getitem__(self, target: str) -> Evaluation:
        return self._by_name[target]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def summary(self) -> dict[str, Any]:
        """What `--summary` writes."""
        return {"sensors": {name: each.summary for name, each in self.items()}}

    @cached_property
    def ranking(self) -> Any:
        """A row for each target. `ratio` is its error over that of the labs alone."""
        rows = [
            each.summary | {"target": name, "ratio": each.verdict.ratio, "drivers": ", ".join(each.summary["drivers"])}
            for name, each in self.items()
        ]
        return self._study.kind.table(pl.DataFrame(rows, schema=_RANKING_COLUMNS))

    @cached_property
    def forecasts(self) -> Any:
        """The columns of `--out`."""
        return self._study.kind.table(forecast_table([each.backtest for each in self.values()]), TIME_COLUMNS)

    def report(self, path: str | PathLike[str], sampling: bool = False) -> None:
        """Writes one report on all the targets. It replays the table again."""
        self._study.report(self._jobs, path, sampling)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return str(self.ranking._repr_html_())


def _target_settings(targets: list[str], lab_delay: Any, spec: Any, shared: dict[str, Any]) -> list[dict[str, Any]]:
    """Each target's sensor keys, from the keywords."""
    if len(targets) > 1 and shared["known"]:
        raise UserError("`known` is about one quality; give one target, or use a config")
    if spec is not None and not isinstance(spec, Mapping):
        if len(targets) > 1:
            raise UserError("with several targets, `spec` is a dict by target")
        spec = {targets[0]: spec}
    if not isinstance(lab_delay, Mapping):
        delays = one_for_each("lab_delay", None if lab_delay is None else _as_list(lab_delay), targets)
        lab_delay = dict(zip(targets, delays, strict=True))
    for name in (*lab_delay, *(spec or ())):
        if name not in targets:
            raise UserError(f"`lab_delay` or `spec` names {name!r}, which is no target")
    return [
        {"lab": name, "lab_delay": _text(lab_delay.get(name)), "spec": (spec or {}).get(name)} | shared
        for name in targets
    ]


def _from_config(exports: Exports, path: Path, name: str | None) -> tuple[list[Job], Record]:
    plant = load_config(path)
    names = list(plant.sensors)
    if name not in names and (name is not None or len(names) != 1):
        raise UserError(f"choose one of the sensors of {path} with sensor=: {', '.join(names)}")
    chosen = name or names[0]
    plant = plant.only([chosen, *(other for other in plant.advice_group(chosen) if other != chosen)])
    record = read_for_plant(exports, plant)
    return plant_jobs(plant, record), record


def _text(value: str | timedelta | datetime | None) -> str | None:
    """As it would be typed on the command line."""
    if isinstance(value, timedelta):
        return f"{round(value / timedelta(milliseconds=1))}ms"
    return None if value is None else str(value)


def _as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _as_keyword(option: re.Match[str]) -> str:
    return _KEYWORDS.get(option[0]) or option[0][2:].replace("-", "_")
