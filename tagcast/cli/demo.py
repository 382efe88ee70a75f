"""`tagcast demo`."""

import signal
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from tagcast.cli.common import say


def demo(
    name: Annotated[
        Literal["sinter", "converter", "blow"], Argument(metavar="[sinter|converter|blow]", help="The plant.")
    ] = "sinter",
    port: Annotated[
        int | None, Option(min=0, max=65535, help="The page's port. Default: 8080, or a free one if that is taken.")
    ] = None,
) -> None:
    """Run a simulated plant with live forecasts, advice and the page, until Ctrl+C."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    say(f"A simulated {name} plant.")

    from tagcast.cli.showcase import show

    show(name, port)
