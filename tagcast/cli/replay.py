"""`tagcast replay`."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from tagcast.cli import common
from tagcast.cli.common import Sensors, names, option, say
from tagcast.cli.workers import run_on_workers
from tagcast.errors import UserError
from tagcast.model_catalog import MODEL_NAMES
from tagcast.read_options import ReadOptions

if TYPE_CHECKING:
    from tagcast.replay import Backtest

ONE, PLANT, RESULTS, _PERIOD = "Sensors from the files alone", "The sensors of a config", "Results", "The period"
MODELS = f"One of {', '.join(MODEL_NAMES)}, or package.module:factory."
_SAMPLING = "Also score the forecast with a half, a quarter and an eighth of the lab samples."

# `compare` and `init` share these.
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Historian and lab exports: CSV, xlsx or Parquet.")]
Targets = Annotated[list[str] | None, option("A lab value to forecast. Repeatable.", ONE, "COLUMN")]
LabDelays = Annotated[
    list[str] | None,
    option("From sample to result, such as 2h. One for all targets, or one for each.", ONE, "DURATION"),
]
Specs = Annotated[
    list[str] | None,
    option("The product's limits, such as 1.9:2.1, 76: or :0.5. One for each target.", ONE, "LOW:HIGH"),
]
Horizons = Annotated[list[str] | None, option("Also forecast this far ahead. Repeatable.", ONE, "DURATION")]
Inputs = Annotated[list[str] | None, option("Use only these. Repeat it, or use commas.", ONE, "COLUMNS")]
Exclude = Annotated[list[str] | None, option("Leave these out.", ONE, "COLUMNS")]
Heat = Annotated[str | None, option("Forecast once per value of this heat id.", ONE, "COLUMN")]
Start = Annotated[
    str | None, option("Begin here, such as 2024-03-11 or '2024-03-11 06:00'.", _PERIOD, "TIME", "--from")
]
End = Annotated[str | None, option("End here. A date alone means that day's first moment.", _PERIOD, "TIME", "--to")]
Report = Annotated[Path | None, option("Write a report to this HTML file.", RESULTS, "FILE")]


@common.reads_files
def replay(
    files: Files,
    target: Targets = None,
    lab_delay: LabDelays = None,
    spec: Specs = None,
    model: Annotated[str | None, option(f"{MODELS} Default: auto.", ONE, "NAME")] = None,
    horizon: Horizons = None,
    inputs: Inputs = None,
    exclude: Exclude = None,
    heat: Heat = None,
    config: Annotated[Path | None, option("Its tags are matched to columns by name.", PLANT, "PLANT.TOML")] = None,
    sensors: Sensors = None,
    prime: Annotated[bool, option("Fill the state, for a live run to start from.", PLANT, None, "--prime")] = False,
    jobs: Annotated[int | None, option("Spread the sensors over this many cores. Default: all.", metavar="N")] = None,
    dask: Annotated[str | None, option("Spread them over this Dask cluster.", metavar="ADDRESS")] = None,
    start: Start = None,
    end: End = None,
    out: Annotated[Path | None, option("Write the forecasts to this CSV file.", RESULTS, "FILE")] = None,
    advice: Annotated[Path | None, option("Write the advice to this CSV file.", RESULTS, "FILE")] = None,
    explain: Annotated[Path | None, option("Write each forecast's parts to this CSV file.", RESULTS, "FILE")] = None,
    summary: Annotated[Path | None, option("Write the verdicts and gains to this JSON file.", RESULTS, "FILE")] = None,
    report: Report = None,
    sampling: Annotated[bool, option(_SAMPLING, RESULTS, None, "--sampling")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Run sensors on recorded history, just as they would have run live."""
    check_outputs([*files, *filter(None, [config])], [path for path in (out, advice, report, summary, explain) if path])

    from tagcast.adapters.files import require_true_times
    from tagcast.cli.scores import print_scores, say_what_was_read
    from tagcast.replay import plant_jobs, target_jobs
    from tagcast.replay.reading import Exports, read_for_plant, read_for_targets
    from tagcast.replay.sampling import with_sampling

    exports, store = Exports(files, reading, start, end), None
    with ExitStack() as held:
        if config:
            one = {"lab_delay": lab_delay, "model": model, "horizon": horizon, "inputs": inputs, "exclude": exclude}
            common.refuse("a replay without --config", target=target, spec=spec, heat=heat, **one)
            plant = common.load_plant(config, sensors, advises=bool(advice or report or prime))
            if prime:
                from tagcast.history import priming
                from tagcast.live.changes import adopt
                from tagcast.store import Store

                store = held.enter_context(Store(plant, plant.sensors if sensors else None))
                adopt(store, plant)
                priming.refuse_to_overwrite(store, plant)
            record = read_for_plant(exports, plant)
            if prime:
                require_true_times(record)
            work = plant_jobs(plant, record)
        elif target:
            common.refuse("a replay with --config", sensors=sensors, prime=prime)
            targets = target_settings(target, lab_delay, spec, horizons=horizon, heat=heat, model=model)
            common.find_own_models([model] if model else [], Path.cwd())
            found, record = read_for_targets(exports, targets, names(inputs), names(exclude))
            work = target_jobs(found, record)
        else:
            raise UserError("say what to forecast: --target COLUMN, or --config plant.toml")
        say_what_was_read(record, [job.config for job in work])
        wanted = {"explain": bool(explain), "study": bool(report), "survey": len(target or ()) > 1}
        wanted["advise"] = bool(advice or report)
        backtests = run_on_workers("Replaying", work, jobs=jobs, dask=dask, keep=prime, **wanted)
        if sampling:
            again = partial(run_on_workers, "Replaying with fewer samples", jobs=jobs, dask=dask, advise=False)
            backtests = with_sampling(backtests, work, again)
        if store:
            priming.prime_plant(store, plant, record, backtests)
            say(f"Primed {store.name}.")
    _write_tables(backtests, out, advice, explain, summary)
    if report:
        from tagcast.report import write_report

        write_report(backtests, record, report, reading.timezone, files, tags=plant.tags if config else {})
    print_scores(backtests, record)


def _write_tables(
    backtests: list["Backtest"], out: Path | None, advice: Path | None, explain: Path | None, summary: Path | None
) -> None:
    from tagcast.replay.output import write_advice, write_forecasts
    from tagcast.replay.parts import write_parts
    from tagcast.report.summary import write_summary

    if advice and not any(each.config.advice for each in backtests):
        say(f"No sensor has an advice table, so {advice} is empty.")
    for path, write in (
        (out, write_forecasts),
        (advice, write_advice),
        (explain, write_parts),
        (summary, write_summary),
    ):
        if path:
            write(backtests, path)


def target_settings(
    targets: list[str], lab_delays: list[str] | None, specs: list[str] | None, **shared: Any
) -> list[dict[str, Any]]:
    """Each target's sensor keys, from the options."""
    from tagcast.replay.reading import one_for_each

    if specs and len(specs) != len(targets):
        raise UserError("give one --spec for each --target, in their order; a colon alone means that it has none")
    delays, limits = one_for_each("--lab-delay", lab_delays, targets), one_for_each("--spec", specs, targets)
    return [
        {"lab": target, "lab_delay": delay, "spec": _read_spec(spec)} | shared
        for target, delay, spec in zip(targets, delays, limits, strict=True)
    ]


def _read_spec(text: str | None) -> tuple[float, float] | None:
    if text is None or text.strip() == ":":
        return None
    try:
        low, high = text.split(":")
        return float(low.strip() or "-inf"), float(high.strip() or "inf")
    except ValueError:
        raise UserError(f"--spec: expected LOW:HIGH, such as 1.9:2.1, 76: or :0.5, got {text!r}") from None


def check_outputs(sources: list[Path], outputs: list[Path]) -> None:
    """Before the work, so that neither the work nor an input is lost."""
    for place, path in enumerate(outputs):
        if path.resolve() in [other.resolve() for other in (*sources, *outputs[:place])]:
            raise UserError(f"{path} is named twice, and would be overwritten; choose another name for the result")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UserError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")
