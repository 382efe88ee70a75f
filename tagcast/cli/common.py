"""Options and habits that the commands share."""

import dataclasses
import functools
import inspect
import logging
import signal
import sys
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from tagcast.errors import UserError
from tagcast.read_options import ReadOptions
from tagcast.times import parse_duration

if TYPE_CHECKING:
    from tagcast.config import Plant


class StrictCommand(TyperCommand):
    """Refuses an option that is given twice and is not meant to repeat. By default the last would silently win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple:
                raise UserError(f"{parameter.opts[0]} is given more than once; give it once")
        return super().parse_args(ctx, args)


def option(text: str, panel: str | None = None, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


_FILES = "Reading the files"
ConfigFile = Annotated[Path, Argument(metavar="PLANT.TOML", help="The config.")]
Sensors = Annotated[list[str] | None, option("Only these sensors. Repeat it, or use commas.", metavar="NAMES")]


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command one option for each field of `ReadOptions`, in place of its parameter `reading`."""
    fields = dataclasses.fields(ReadOptions)

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        reading = ReadOptions(**{field.name: given.pop(field.name) for field in fields})
        command(**given, reading=reading)

    parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    for field in fields:
        kind = Annotated[field.type, option(field.metadata["help"], _FILES, field.metadata["metavar"])]  # type: ignore[name-defined]
        parameters.append(inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def say(text: str) -> None:
    typer.echo(text, err=True)


def duration(name: str, text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"{name}: {error}") from None


def refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise UserError(f"--{name.replace('_', '-')} applies to {where}")


def names(given: list[str] | None) -> list[str] | None:
    """A name that holds a comma is quoted as in CSV."""
    import csv

    return None if given is None else [name.strip() for row in csv.reader(given) for name in row if name.strip()]


def load_plant(path: Path, sensors: list[str] | None = None, advises: bool = False) -> "Plant":
    """For a command that `advises`, the sensors that share a setpoint must be chosen together."""
    from tagcast.config import load_config
    from tagcast.config.plant import nearest

    plant = load_config(path)
    chosen = names(sensors)
    for name in chosen or ():
        if name not in plant.sensors:
            raise UserError(f"--sensors: {path} has no sensor {name!r}; {nearest(name, plant.sensors)}")
    if advises and chosen:
        plant.require_whole_groups(chosen)
    plant = plant.only(chosen) if chosen else plant
    find_own_models([sensor.model for sensor in plant.sensors.values()], path.absolute().parent)
    return plant


def find_own_models(models: Iterable[str], folder: Path) -> None:
    """A model given as package.module:factory may lie in `folder`. One that cannot be used is refused now."""
    own = {model for model in models if ":" in model}
    if own:
        from tagcast.models.online import check_model

        sys.path.append(str(folder))
        for model in own:
            check_model(model)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """On standard error. A log file gets one line, at the end."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def start_logging(verbose: bool = False) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("tagcast").setLevel(logging.DEBUG if verbose else logging.INFO)


def run_until_stopped(job: Coroutine[Any, Any, None]) -> None:
    """SIGINT and SIGTERM cancel the job, once, and wait for it to tidy up."""
    import asyncio

    from tagcast.cli.event_loop import new_event_loop
    from tagcast.tasks import cancel_once

    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(job)

        def stop(*_: object) -> None:
            loop.call_soon_threadsafe(cancel_once, task)

        # The loop's own signal handlers do not exist on Windows.
        stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
        before = {each: signal.signal(each, stop) for each in stops}
        try:
            loop.run_until_complete(task)
        except asyncio.CancelledError:
            say("Stopped.")
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)
