"""The commands that look after the sensors' state and config, whether or not the service runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, Sensors, option, say
from tagcast.cli.workers import workers_for
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions
from tagcast.times import format_time

if TYPE_CHECKING:
    from tagcast.config import Plant
    from tagcast.events import Record


def reload(config: ConfigFile) -> None:
    """Have the running service take the changed config. Returns once it has."""
    from tagcast.live.reload import fingerprint
    from tagcast.live.service.finding import running_services
    from tagcast.live.service.requests import RELOAD
    from tagcast.wording.printable import printable

    try:
        plant = common.load_plant(config)
    except UserError as error:
        raise UserError(f"{error}\nNothing was reloaded, so a service that runs goes on as it was.") from None
    services = running_services(plant)
    if not services:
        raise UserError(
            f"no service is running with its state in {plant.store_location}; "
            "`tagcast run` starts one. A change of state_dir or [store] needs a restart"
        )
    for service in services:
        try:
            with service.request(RELOAD, fingerprint=fingerprint(config)) as request:
                for line in service.send(request):
                    typer.echo(printable(line))
        except UserError as error:
            if service.sensors != [] or service is services[0]:
                raise
            say(f"A standby keeps its old config, and would run that after a take-over: {error}")
    shares = [each.sensors for each in running_services(plant)]
    idle = [name for name in plant.sensors if all(each is not None and name not in each for each in shares)]
    if idle:
        say(f"No process runs {', '.join(idle)}, as each has its own --sensors.")
    say(f"The service runs with {config}.")


@common.reads_files
def import_files(
    config: ConfigFile,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Historian and lab exports: CSV, xlsx or Parquet.")],
    sensors: Sensors = None,
    *,
    reading: ReadOptions,
) -> None:
    """Add history and lab results from files to the state, also while the service runs."""
    from tagcast.adapters.files import read_record, require_true_times
    from tagcast.cli.scores import say_what_was_read
    from tagcast.replay.lab_columns import delay_lab_columns

    plant = common.load_plant(config, sensors)
    configs = plant.sensors.values()
    labs = list(dict.fromkeys(each.lab for each in configs))
    labels = list(dict.fromkeys(tag for each in configs for tag in (*each.label_tags, each.lab_time) if tag))
    inputs = dict.fromkeys(tag for name in plant.sensors for tag in plant.process_tags(name))
    wanted = [tag for tag in inputs if tag not in (*labs, *labels)]
    record = read_record(files, labs, inputs=wanted, labels=labels, partial=True, reading=reading)
    require_true_times(record)
    labs = [lab for lab in labs if lab in record.series and len(record.series[lab].times)]
    with_results = [each for each in configs if each.lab in labs]
    record = delay_lab_columns(record, with_results, plant.tags)
    say_what_was_read(record, with_results)
    absent = [tag for tag in wanted if tag not in record.series]
    if absent:
        say(f"Not in the files: {', '.join(absent)}")
    _take(plant, config, record, ", ".join(file.name for file in files), whole=not sensors)


def train(
    config: ConfigFile,
    since: Annotated[str, option("How far back to read. Default: 30d.", metavar="DURATION")] = "30d",
    sensors: Sensors = None,
) -> None:
    """Add the history that the plant's servers and databases keep to the state, also while the service runs."""
    import asyncio

    from tagcast.adapters.base import wall_time
    from tagcast.history.training import read_plant_history

    plant, end = common.load_plant(config, sensors), wall_time()
    start = end - common.duration("--since", since)
    record = asyncio.run(read_plant_history(plant, start, end))
    for note in record.notes:
        say(note)
    _take(plant, config, record, f"the history since {format_time(start)}", whole=not sensors)


def _take(plant: "Plant", config: Path, record: "Record", origin: str, whole: bool) -> None:
    from tagcast.cli.scores import print_scores
    from tagcast.live.service.importing import Import
    from tagcast.replay import plant_jobs
    from tagcast.wording.printable import printable

    job, lines = Import(plant, config, record, origin, whole), list[str]()
    try:
        with workers_for(plant_jobs(plant, record)) as workers, common.progress_bar("Learning") as progress:
            for line in job.run(progress, workers):
                lines.append(line)
    finally:
        for line in lines:
            typer.echo(printable(line))
    scored = [each for each in job.backtests.values() if each.score().samples]
    if scored:
        print_scores(scored, record)


def configs(
    config: ConfigFile,
    number: Annotated[int | None, Argument(help="Print this one, in place of the list.")] = None,
) -> None:
    """List the configs that have run, or print one of them."""
    import json

    from tagcast.config.write import toml_document
    from tagcast.store import StoreReader

    stored = StoreReader(common.load_plant(config)).configs()
    if number is None:
        for each, time, text in zip(stored["id"], stored["time"], stored["text"], strict=True):
            typer.echo(f"{each}  from {format_time(time)}  sensors: {len(json.loads(text)['sensors'])}")
    elif number in stored["id"]:
        typer.echo(toml_document(json.loads(stored["text"][stored["id"].index(number)]), inline=["tags"]), nl=False)
    else:
        raise UserError(f"there is no config {number}; `tagcast configs {config}` lists those that have run")


def backup(config: ConfigFile, target: Annotated[Path, Argument(help="The new file.")]) -> None:
    """Copy the store to an SQLite file, also while the service runs."""
    from tagcast import store

    store.backup(common.load_plant(config), target)
    say(f"Wrote {target}.")


def copy(
    source: Annotated[Path, Argument(metavar="FROM", help="The config whose store is copied.")],
    target: Annotated[Path, Argument(metavar="TO", help="The config whose store, which must be empty, gets the copy.")],
) -> None:
    """Copy a store from SQLite to PostgreSQL, or back."""
    from tagcast.live.service.finding import running_services
    from tagcast.store import copy_store

    old, new = common.load_plant(source), common.load_plant(target)
    for config, plant in ((source, old), (target, new)):
        if running_services(plant):
            raise UserError(f"a service is running on the store of {config}; stop it first, so that no result is lost")
    say(f"Copied the store, with {copy_store(old, new):,} lab results. Start it with: tagcast run {target}")
