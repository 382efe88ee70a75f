"""`tagcast run`, and the commands that look after its state."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, Sensors, option, say


def run(
    config: ConfigFile,
    sensors: Sensors = None,
    verbose: Annotated[bool, option("Log details too.", None, None, "--verbose")] = False,
) -> None:
    """Run the sensors live, until Ctrl+C or SIGTERM."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _leave)
    plant = common.load_plant(config, sensors)
    common.start_logging(verbose)

    from tagcast.live.closed_loop import close_loops
    from tagcast.live.service import Service
    from tagcast.page import serve_page

    with Service(plant, subset=bool(sensors)) as service:
        common.run_until_stopped(service.run([serve_page, close_loops]))


def _leave(*_: object) -> None:
    """A stop before anything has been published is a clean one too."""
    raise SystemExit(0)


def train(
    config: ConfigFile,
    since: Annotated[str, option("How far back to read. Default: 30d.", metavar="DURATION")] = "30d",
    sensors: Sensors = None,
) -> None:
    """Fill new sensors' state from the history that their OPC UA servers keep."""
    import asyncio

    from tagcast.adapters.base import wall_time
    from tagcast.adapters.store import Store
    from tagcast.cli.scores import print_scores
    from tagcast.live.training import read_plant_history
    from tagcast.replay import backtest_plant
    from tagcast.replay.output import prime, refuse_to_overwrite

    plant, end = common.load_plant(config, sensors), wall_time()
    start = end - common.duration("--since", since)
    with Store(plant.state_dir, plant.sensors if sensors else None) as store:
        refuse_to_overwrite(store, plant)
        record = asyncio.run(read_plant_history(plant, start, end))
        with common.progress_bar("Learning") as progress:
            backtests = backtest_plant(plant, record, keep=True, progress=progress)
        prime(store, backtests, plant.retention)
    print_scores(backtests)
    say(f"Primed {store.path}.")


def backup(config: ConfigFile, target: Annotated[Path, Argument(help="The new file.")]) -> None:
    """Copy the store to a file, also while the service runs."""
    from tagcast.adapters import store

    store.backup(common.load_plant(config).state_dir, target)
    say(f"Wrote {target}.")
