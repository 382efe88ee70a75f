"""The command line. Each command imports what is heavy only when it runs."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from tagcast.cli.browse import browse
from tagcast.cli.check import check
from tagcast.cli.common import StrictCommand
from tagcast.cli.compare import compare
from tagcast.cli.demo import demo
from tagcast.cli.init import init
from tagcast.cli.maintain import backup, configs, copy, import_files, reload, train
from tagcast.cli.replay import replay
from tagcast.cli.report import report
from tagcast.cli.run import run
from tagcast.cli.simulate import simulate
from tagcast.cli.what_if import what_if
from tagcast.errors import UserError

app = typer.Typer(
    help="A soft sensor: forecasts lab quality from live plant tags.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_NEW_OBJECTS = 100_000  # between looks for garbage. Most of them last, so the usual 700 would look in vain
_STUDYING = (demo, simulate, replay, compare)
_COMMISSIONING = (init, browse, check, run)
_MAINTAINING = (what_if, report, reload, import_files, train, configs, backup, copy)
for command in (*_STUDYING, *_COMMISSIONING, *_MAINTAINING):
    app.command("import" if command is import_files else None, cls=StrictCommand)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tagcast {version('tagcast')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Holds the options that belong to no command."""


def main() -> None:
    # The matrices are small, so BLAS threads only cost time, even while idle.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    gc.set_threshold(_NEW_OBJECTS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # tag names come in any script; consoles do not
    try:
        app()
    except UserError as error:
        typer.echo(f"tagcast: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # the process is about to end, so there is no need to look for garbage
