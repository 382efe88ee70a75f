"""`tagcast report`."""

from pathlib import Path
from typing import Annotated

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, Sensors, option, say
from tagcast.errors import UserError

_FROM = "The start of the period, such as 2024-03-01 or '2024-03-01 06:00'. Default: the oldest result."
_TO = "Its end. A date alone means that day's first moment. Default: the newest forecast."
_ZONE = "The zone of --from, --to and the report's times, such as Europe/Berlin. Default: UTC."


def report(
    config: ConfigFile,
    out: Annotated[Path, option("Write the report to this HTML file.", metavar="FILE")],
    start: Annotated[str | None, option(_FROM, None, "TIME", "--from")] = None,
    end: Annotated[str | None, option(_TO, None, "TIME", "--to")] = None,
    timezone: Annotated[str | None, option(_ZONE, metavar="ZONE")] = None,
    sensors: Sensors = None,
) -> None:
    """Report on a period of the live run, from what is stored. The service may be running."""
    from tagcast.adapters.files import read_time
    from tagcast.live.stored import load_sensor
    from tagcast.report import save_report
    from tagcast.report.stored import Learned, stored_report
    from tagcast.report.trends.plant_time import PlantTime
    from tagcast.store import StoreReader

    clock, plant = PlantTime(timezone), common.load_plant(config, sensors)
    if out.resolve() == config.resolve() or out.resolve().parent == plant.state_dir.resolve():
        raise UserError(f"--out: {out} is the config, or lies in the state folder; choose another name")

    first = None if start is None else read_time(start, timezone, "--from")
    last = None if end is None else read_time(end, timezone, "--to")
    store = StoreReader(plant)
    content = stored_report(
        store, plant, (first, last), timezone, lambda name: Learned.of(load_sensor(plant, name, store))
    )
    save_report(content, out)
    for sensor in content.sensors:
        verdict = sensor.verdict()
        say(f"{sensor.name}: {verdict.headline}. {verdict.sentence}")
    say(f"Wrote {out}, on {clock.text(content.start)} to {clock.text(content.end)} ({clock.name}).")
