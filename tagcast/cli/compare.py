"""`tagcast compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tagcast.cli import common
from tagcast.cli.common import Sensors, names, option
from tagcast.cli.replay import (
    MODELS,
    ONE,
    PLANT,
    End,
    Exclude,
    Files,
    Heat,
    Horizons,
    Inputs,
    Report,
    Start,
    check_outputs,
)
from tagcast.cli.workers import run_on_workers
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

if TYPE_CHECKING:
    from tagcast.events import Record
    from tagcast.replay import Job
    from tagcast.replay.reading import Exports


@common.reads_files
def compare(
    files: Files,
    target: Annotated[str | None, option("The lab value to forecast.", ONE, "COLUMN")] = None,
    lab_delay: Annotated[str | None, option("From sample to result, such as 2h.", ONE, "DURATION")] = None,
    model: Annotated[list[str] | None, option(f"Give two or more. {MODELS}", ONE, "NAME")] = None,
    horizon: Horizons = None,
    inputs: Inputs = None,
    exclude: Exclude = None,
    heat: Heat = None,
    config: Annotated[list[Path] | None, option("Give two or more.", PLANT, "PLANT.TOML")] = None,
    sensors: Sensors = None,
    jobs: Annotated[int | None, option("Spread the runs over this many cores. Default: all.", metavar="N")] = None,
    start: Start = None,
    end: End = None,
    report: Report = None,
    *,
    reading: ReadOptions,
) -> None:
    """Score several configs or models on the same lab results, each against the first."""
    check_outputs([*files, *(config or ())], [report] if report else [])
    candidates = config or model or ()
    if len(candidates) < 2 or not (config or target):
        raise UserError("say what to compare: --config a.toml --config b.toml, or --target COLUMN --model A --model B")
    if len(set(candidates)) < len(candidates):
        raise UserError(f"--{'config' if config else 'model'} names the same one twice")

    from tagcast.cli.scores import print_comparisons, say_what_was_read
    from tagcast.replay import Job, compare_backtests
    from tagcast.replay.reading import Exports, read_for_targets, sensor_from

    exports = Exports(files, reading, start, end)
    if config:
        one = {"lab_delay": lab_delay, "model": model, "horizon": horizon, "inputs": inputs, "exclude": exclude}
        common.refuse("a comparison without --config", target=target, heat=heat, **one)
        work, record = _jobs_of_configs(exports, config, sensors)
    else:
        common.refuse("a comparison with --config", sensors=sensors)
        settings = {"lab": target, "lab_delay": lab_delay, "horizons": horizon, "heat": heat}
        common.find_own_models(model or (), Path.cwd())
        for name in model or ():  # a mistyped one should not wait for the files
            sensor_from(settings, lab_delay="0s", inputs=(), model=name)
        (sensor,), record = read_for_targets(exports, [settings], names(inputs), names(exclude))
        work = [Job(name, sensor.model_copy(update={"model": name}), record, {}) for name in model or ()]
    say_what_was_read(record, [job.config for job in work])
    backtests = run_on_workers("Replaying", work, jobs=jobs, advise=bool(report))
    comparisons = compare_backtests(backtests)
    if report:
        from tagcast.report import replay_report, save_report

        content = replay_report(backtests, record, reading.timezone, files)
        save_report(replace(content, comparisons=comparisons), report)
    print_comparisons(comparisons)


def _jobs_of_configs(exports: "Exports", paths: list[Path], sensors: list[str] | None) -> tuple[list["Job"], "Record"]:
    """The sensors whose lab is in more than one config, each named after its file, and all that they read."""
    from tagcast.replay import plant_jobs
    from tagcast.replay.reading import read_for_plant

    plants = [common.load_plant(path, sensors) for path in paths]
    labs = [[sensor.lab for sensor in plant.sensors.values()] for plant in plants]
    shared = {lab for own in labs for lab in own if sum(lab in other for other in labs) > 1}
    titles = (
        [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else list(map(str, paths))
    )
    work, records = [], []
    for title, plant, own in zip(titles, plants, labs, strict=True):
        if not shared.intersection(own):
            raise UserError(f"{title} forecasts {', '.join(own) or 'nothing'}, which no other of these configs does")
        record = read_for_plant(exports, plant)
        records.append(record)
        mine = [job for job in plant_jobs(plant, record) if job.config.lab in shared]
        work += [job._replace(name=f"{title}: {job.name}" if len(mine) > 1 else title) for job in mine]
    series = {name: each for record in records for name, each in record.series.items()}
    notes = list(dict.fromkeys(note for record in records for note in record.notes))
    return work, replace(records[0], series=series, notes=notes)
