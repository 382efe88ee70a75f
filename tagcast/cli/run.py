"""`tagcast run`."""

import logging
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, Sensors, option
from tagcast.errors import UserError

if TYPE_CHECKING:
    from tagcast.config import Plant


def run(
    config: ConfigFile,
    sensors: Sensors = None,
    verbose: Annotated[bool, option("Log details too.", None, None, "--verbose")] = False,
    log_file: Annotated[Path | None, option("Log to this file too, which is rotated at 10 MB.", None, "FILE")] = None,
) -> None:
    """Run the sensors live, until Ctrl+C or SIGTERM. SIGHUP reloads the config."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _leave)
    reload_wanted = threading.Event()
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: reload_wanted.set())
        _allow_many_files()
    common.start_logging(verbose)
    from tagcast.cli.log_file import log_to

    last_words = log_to(log_file) if log_file else logging.NullHandler()
    try:
        plant = common.load_plant(config, sensors, advises=True)

        if plant.store:
            common.run_until_stopped(_run_or_stand_by(plant, bool(sensors), config, reload_wanted))
        else:
            _run_alone(plant, bool(sensors), config, reload_wanted)
    except Exception as error:
        # Standard error is told by the caller. Under a task scheduler nobody reads that.
        trace = None if isinstance(error, UserError) else sys.exc_info()
        last_words.handle(logging.LogRecord("tagcast", logging.ERROR, "", 0, "stopped: %s", (error,), trace))
        raise


def _run_alone(plant: "Plant", subset: bool, source: Path, reload_wanted: threading.Event) -> None:
    from tagcast.live.loop.closed_loop import close_loops
    from tagcast.live.service.service import Service
    from tagcast.page import serve_page

    with Service(plant, subset, source, reload_wanted) as service:
        common.run_until_stopped(service.run([serve_page, close_loops]))


async def _run_or_stand_by(plant: "Plant", subset: bool, source: Path, reload_wanted: threading.Event) -> None:
    from tagcast.store import require_driver

    require_driver()

    from tagcast.live.loop.closed_loop import close_loops
    from tagcast.live.service.standby import ClaimedShare, Supervisor
    from tagcast.page import LastingPage

    share = ClaimedShare(plant, subset, source)
    page = LastingPage(share)
    async with page.served():
        await Supervisor(share, reload_wanted, [page.show, close_loops]).run()


def _allow_many_files() -> None:
    """Each lab's MQTT session holds one open, and the usual limit is 1,024."""
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _leave(*_: object) -> None:
    """A stop before anything has been published is a clean one too."""
    raise SystemExit(0)
