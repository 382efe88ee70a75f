"""`tagcast replay`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from tagcast.cli import common
from tagcast.cli.common import Sensors, names, option, say
from tagcast.errors import UserError
from tagcast.model_catalog import MODEL_NAMES
from tagcast.read_options import ReadOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tagcast.config import Plant, SensorConfig
    from tagcast.events import Record

_ONE, _PLANT, _OUT = "One sensor, from the file alone", "The sensors of a config", "Results"
_MODELS = f"One of {', '.join(MODEL_NAMES)}. Default: auto."


@common.reads_files
def replay(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Historian and lab exports: CSV, xlsx or Parquet.")],
    target: Annotated[str | None, option("The lab value to forecast.", _ONE, "COLUMN")] = None,
    lab_delay: Annotated[str | None, option("From sample to result, such as 2h.", _ONE, "DURATION")] = None,
    model: Annotated[str | None, option(_MODELS, _ONE, "NAME")] = None,
    horizon: Annotated[list[str] | None, option("Also forecast this far ahead. Repeatable.", _ONE, "DURATION")] = None,
    inputs: Annotated[list[str] | None, option("Use only these. Repeat it, or use commas.", _ONE, "COLUMNS")] = None,
    exclude: Annotated[list[str] | None, option("Leave these out.", _ONE, "COLUMNS")] = None,
    heat: Annotated[str | None, option("Forecast once per value of this heat id.", _ONE, "COLUMN")] = None,
    config: Annotated[Path | None, option("Its tags are matched to columns by name.", _PLANT, "PLANT.TOML")] = None,
    sensors: Sensors = None,
    prime: Annotated[bool, option("Fill the state, for a live run to start from.", _PLANT, None, "--prime")] = False,
    jobs: Annotated[int | None, option("Spread the sensors over this many cores.", _PLANT, "N")] = None,
    dask: Annotated[str | None, option("Spread them over this Dask cluster.", _PLANT, "ADDRESS")] = None,
    out: Annotated[Path | None, option("Write the forecasts to this CSV file.", _OUT, "FILE")] = None,
    advice: Annotated[Path | None, option("Write the advice to this CSV file.", _OUT, "FILE")] = None,
    report: Annotated[Path | None, option("Write a report to this HTML file.", _OUT, "FILE")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Run sensors on recorded history, just as they would have run live."""
    _check_outputs([*files, *filter(None, [config])], [path for path in (out, advice, report) if path])

    from tagcast.adapters.store import Store
    from tagcast.cli.scores import print_scores
    from tagcast.replay import backtest, backtest_plant, output

    if config:
        one = {"lab_delay": lab_delay, "model": model, "horizon": horizon, "inputs": inputs, "exclude": exclude}
        common.refuse("a replay without --config", target=target, heat=heat, **one)
        plant = common.load_plant(config, sensors)
        with ExitStack() as held:
            if (
                store := held.enter_context(Store(plant.state_dir, plant.sensors if sensors else None))
                if prime
                else None
            ):
                output.refuse_to_overwrite(store, plant)
            record = _read_plant(files, plant, reading)
            with _executor(jobs, dask) as executor, common.progress_bar("Replaying") as progress:
                backtests = backtest_plant(plant, record, executor, prime, progress)
            if store:
                output.prime(store, backtests, plant.retention)
                say(f"Primed {store.path}.")
    elif target:
        common.refuse("a replay with --config", sensors=sensors, prime=prime, jobs=jobs, dask=dask)
        settings = {"lab": target, "lab_delay": lab_delay, "model": model, "horizons": horizon, "heat": heat}
        sensor, record = read_sensor(files, settings, names(inputs), names(exclude), reading)
        with common.progress_bar("Replaying") as progress:
            backtests = [backtest(target, sensor, record, progress=progress)]
    else:
        raise UserError("say what to forecast: --target COLUMN, or --config plant.toml")
    if out:
        output.write_forecasts(backtests, out)
    if advice:
        if not any(each.config.advice for each in backtests):
            say(f"No sensor has an advice table, so {advice} is empty.")
        output.write_advice(backtests, advice)
    if report:
        from tagcast.report import write_report

        write_report(backtests, record, report)
    print_scores(backtests)


def read_sensor(
    files: list[Path],
    settings: dict[str, Any],
    inputs: list[str] | None,
    exclude: list[str] | None,
    reading: ReadOptions,
) -> tuple["SensorConfig", "Record"]:
    """A sensor on a file's own columns. `settings` are its keys, None where no option gave them."""
    import numpy as np
    from pydantic import ValidationError

    from tagcast.adapters.files import read_record
    from tagcast.cli.scores import say_what_was_read
    from tagcast.config import SensorConfig
    from tagcast.config.load import explain
    from tagcast.replay.lab_columns import delay_lab_columns

    def sensor(**found: Any) -> SensorConfig:
        try:
            given = {key: value for key, value in settings.items() if value is not None}
            return SensorConfig.model_validate({"lab_stamp": "sampled"} | found | given)
        except ValidationError as error:
            key, colon, what = explain(error)[0].partition(": ")
            name = "--" + key.partition("s[")[0].replace("_", "-")
            raise UserError(f"{name}: {what}" if colon else key) from None

    sensor(lab_delay="0s", inputs=inputs or ())  # a mistyped option should not wait for the files
    target, labels = settings["lab"], list(filter(None, [settings.get("heat")]))
    record = read_record(files, [target], inputs=inputs, exclude=exclude or (), labels=labels, reading=reading)
    lab = record.series[target]
    if not len(lab.times):
        raise UserError(f"{target} holds no lab results")
    if lab.arrived is None and settings["lab_delay"] is None:
        raise UserError("--lab-delay is needed, such as --lab-delay 2h: the file does not say when results were known")
    usual = 0 if lab.arrived is None else max(int(np.median(lab.arrived - lab.times)), 0)
    config = sensor(lab_delay=f"{usual}ms", inputs=[tag for tag in record.series if tag not in (target, *labels)])
    record = delay_lab_columns(record, [config])
    say_what_was_read(record, [target])
    return config, record


def _read_plant(files: list[Path], plant: "Plant", reading: ReadOptions) -> "Record":
    from tagcast.adapters.files import read_record
    from tagcast.cli.scores import say_what_was_read
    from tagcast.replay.lab_columns import delay_lab_columns

    sensors = plant.sensors.values()
    labs = list(dict.fromkeys(sensor.lab for sensor in sensors))
    labels = list(dict.fromkeys(tag for sensor in sensors for tag in (sensor.heat, sensor.grade) if tag))
    inputs = list(dict.fromkeys(tag for name in plant.sensors for tag in plant.process_tags(name)))
    inputs = [tag for tag in inputs if tag not in (*labs, *labels)]
    companions = [tag for sensor in sensors for tag in (sensor.lab_heat, sensor.lab_time) if tag]
    try:
        record = read_record(files, labs, inputs=inputs, labels=[*labels, *companions], reading=reading)
    except UserError:
        if not companions:
            raise
        # Many exports file each result under its sample time already, and leave the companion tags out.
        record = read_record(files, labs, inputs=inputs, labels=labels, reading=reading)
        record.notes.append(f"Without {', '.join(companions)}, each result counts as sampled at its row's time.")
    record = delay_lab_columns(record, list(sensors))
    say_what_was_read(record, labs)
    return record


def _check_outputs(sources: list[Path], outputs: list[Path]) -> None:
    """Before the work, so that neither the work nor an input is lost."""
    for place, path in enumerate(outputs):
        if path.resolve() in [other.resolve() for other in (*sources, *outputs[:place])]:
            raise UserError(f"{path} is named twice, and would be overwritten; choose another name for the result")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UserError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")


@contextmanager
def _executor(jobs: int | None, dask: str | None) -> Iterator["Executor | None"]:
    if dask and jobs:
        raise UserError("give --jobs or --dask, not both")
    if jobs is not None and not 1 <= jobs <= 61:
        raise UserError(f"--jobs: expected 1 to 61, got {jobs}")
    if dask:
        try:
            from distributed import Client

            client: Any = Client(dask, timeout=10)  # type: ignore[no-untyped-call]
        except ImportError:
            raise UserError('--dask needs the extra of that name: pip install ".[dask]"') from None
        except (OSError, ValueError) as error:
            raise UserError(f"--dask: cannot reach a scheduler at {dask}: {error}") from None
        with client:
            yield client.get_executor(pure=False)
    elif jobs and jobs > 1:
        from tagcast.live.fitter import worker_pool

        with worker_pool(jobs) as pool:
            yield pool
    else:
        yield None
