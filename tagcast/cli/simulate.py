"""`tagcast simulate`."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tagcast.cli.common import (
    duration,
    option,
    reads_files,
    refuse,
    run_until_stopped,
    say,
)
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions
from tagcast.times import DAY, MINUTE, SECOND

if TYPE_CHECKING:
    from tagcast.simulator import PlantSource

MOST_DAYS = 730

_PLANT, _SERVING, _FILE = "Simulated plants", "Serving", "Playing a file"
_FAULT_HELP = "stuck, spike, bad-quality, stop, lab-typo, late-lab, missing-lab or all. May be repeated."


@reads_files
def simulate(
    source: Annotated[str, Argument(metavar="PLANT|FILE", help="sinter, converter, blow, or a record to play.")],
    out: Annotated[Path | None, option("Write the plant's history to this CSV file.", _PLANT)] = None,
    days: Annotated[float | None, option("Days to write (default 60) or, without --out, to serve.", _PLANT)] = None,
    seed: Annotated[int | None, option("The same seed gives the same plant. Default: 1.", _PLANT)] = None,
    fault: Annotated[list[str] | None, option(_FAULT_HELP, _PLANT, "NAME")] = None,
    opcua: Annotated[str | None, option("Be a server, such as opc.tcp://127.0.0.1:4840.", _SERVING, "URL")] = None,
    mqtt: Annotated[str | None, option("Publish to a broker, such as mqtt://127.0.0.1:1883.", _SERVING, "URL")] = None,
    broker: Annotated[bool, Option("--broker", help="Be the MQTT broker too.", rich_help_panel=_SERVING)] = False,
    speed: Annotated[float, option("Times real time. Default: 60.", _SERVING)] = 60,
    wait: Annotated[
        str | None, option("Start after this long. Default: a file waits for a subscriber.", _SERVING, "DURATION")
    ] = None,
    exit_at_end: Annotated[
        bool, Option("--exit-at-end", help="Stop after the last value.", rich_help_panel=_SERVING)
    ] = False,
    config_out: Annotated[Path | None, option("Write the matching plant.toml here, not on screen.", _SERVING)] = None,
    target: Annotated[
        list[str] | None, option("A lab column; may be repeated. Default: the last of numbers.", _FILE, "COLUMN")
    ] = None,
    lab_delay: Annotated[str | None, option("From sample to result. Default: 1h.", _FILE, "DURATION")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Simulate a plant or play a record: to a file, as an OPC UA server, or as MQTT messages."""
    from tagcast.adapters.files import write_record
    from tagcast.config.write import write_config
    from tagcast.simulator import PLANTS
    from tagcast.simulator.addresses import OPCUA_URL, Endpoints
    from tagcast.simulator.plant import START
    from tagcast.simulator.plant_toml import plant_toml

    serving = bool(opcua or mqtt or broker)
    pause = None if wait is None else duration("--wait", wait)
    plant: PlantSource
    if source in PLANTS:
        refuse(f"a file, not to {source}", target=target, lab_delay=lab_delay, **vars(reading))
        if not (serving or out):
            raise UserError("say where the plant should go: --out FILE, --opcua URL, --mqtt URL or --broker")
        if days is not None and not 0 < days <= MOST_DAYS:
            raise UserError(f"--days: expected a number above 0 and up to {MOST_DAYS}, got {days:g}")
        if seed is not None and seed < 0:
            raise UserError(f"--seed: expected 0 or more, got {seed}")
        start = START if out else int(time.time() * SECOND) // MINUTE * MINUTE
        plant = PLANTS[source](1 if seed is None else seed, fault or (), start)
        pause = pause or 0
    else:
        if not Path(source).is_file():
            raise UserError(f"{source} is neither a file nor one of the plants {', '.join(PLANTS)}")
        refuse("a simulated plant, not to a file", out=out, days=days, seed=seed, fault=fault)
        if not serving:
            raise UserError("say where to play the file: --opcua URL, --mqtt URL or --broker")
        plant = _playback(
            Path(source), target, None if lab_delay is None else duration("--lab-delay", lab_delay), reading
        )

    def offer_config(endpoints: Endpoints) -> None:
        text = plant_toml(plant, endpoints)
        if config_out:
            write_config(text, config_out)
            say(f"Wrote {config_out}, the config that matches.")
        else:
            typer.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the console's code page

    def ready(endpoints: Endpoints) -> None:
        offer_config(endpoints)
        say(f"Serving {source} on {' and '.join(filter(None, (endpoints.opcua, endpoints.mqtt)))}.")

    if out:
        record = plant.record(days or 60)
        write_record(record, out)
        say(f"Wrote {len(record.rows):,} simulated rows to {out}.")
    if serving:
        from tagcast.simulator.serving import serve

        until = plant.now + days * DAY if days and not out else math.inf
        where: dict[str, Any] = {"opcua": opcua, "mqtt": mqtt, "broker": broker, "ready": ready, "say": say}
        run_until_stopped(serve(plant, speed=speed, wait=pause, until=until, exit_at_end=exit_at_end, **where))
    elif config_out:
        offer_config(Endpoints(opcua=OPCUA_URL))


def _playback(path: Path, labs: list[str] | None, lab_delay: int | None, reading: ReadOptions) -> "PlantSource":
    from tagcast.adapters.files import read_record
    from tagcast.simulator.playback import Playback, numeric_columns

    if not labs:
        labs = numeric_columns(read_record([path], [], reading=reading))[-1:]
        if not labs:
            raise UserError(f"{path} has no column of numbers")
        say(f"No --target given: taking the last column of numbers, {labs[0]}, as the lab.")
    record = read_record([path], labs, reading=reading)
    for note in record.notes:
        say(note)
    if lab_delay is None and any(record.series[lab].arrived is None for lab in labs):
        say("No --lab-delay given: results arrive 1h after their sample.")
    return Playback(record, list(dict.fromkeys(labs)), lab_delay)
