"""`tagcast simulate`."""

import math
import signal
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from tagcast.errors import UserError
from tagcast.times import DAY, MINUTE, SECOND, parse_duration

if TYPE_CHECKING:
    from tagcast.adapters.files import Reading
    from tagcast.simulator import Plant

MOST_DAYS = 730

_PLANT, _SERVING, _FILE = "Sinter and converter", "Serving", "Playing a file"
_FAULT_HELP = "stuck, spike, bad-quality, stop, lab-typo, late-lab, missing-lab or all. May be repeated."


def _option(text: str, panel: str, metavar: str | None = None) -> Any:
    return Option(help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


def simulate(
    source: Annotated[str, Argument(metavar="sinter|converter|FILE", help="A simulated plant, or a record to play.")],
    out: Annotated[Path | None, _option("Write the plant's history to this CSV file.", _PLANT)] = None,
    days: Annotated[float | None, _option("Days to write (default 60) or, without --out, to serve.", _PLANT)] = None,
    seed: Annotated[int | None, _option("The same seed gives the same plant. Default: 1.", _PLANT)] = None,
    fault: Annotated[list[str] | None, _option(_FAULT_HELP, _PLANT, "NAME")] = None,
    opcua: Annotated[str | None, _option("Be a server, such as opc.tcp://127.0.0.1:4840.", _SERVING, "URL")] = None,
    mqtt: Annotated[str | None, _option("Publish to a broker, such as mqtt://127.0.0.1:1883.", _SERVING, "URL")] = None,
    broker: Annotated[bool, Option("--broker", help="Be the MQTT broker too.", rich_help_panel=_SERVING)] = False,
    speed: Annotated[float, _option("Times real time. Default: 60.", _SERVING)] = 60,
    wait: Annotated[
        str | None, _option("Start after this long. Default: a file waits for a subscriber.", _SERVING, "DURATION")
    ] = None,
    exit_at_end: Annotated[
        bool, Option("--exit-at-end", help="Stop after the last value.", rich_help_panel=_SERVING)
    ] = False,
    config_out: Annotated[Path | None, _option("Write the matching plant.toml here, not on screen.", _SERVING)] = None,
    target: Annotated[
        list[str] | None, _option("A lab column; may be repeated. Default: the last of numbers.", _FILE, "COLUMN")
    ] = None,
    lab_delay: Annotated[str | None, _option("From sample to result. Default: 1h.", _FILE, "DURATION")] = None,
    timezone: Annotated[str | None, _option("The zone of its times, such as Europe/Berlin.", _FILE)] = None,
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _option("The order within its dates.", _FILE)] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _option("Its decimal sign.", _FILE)] = None,
    sheet: Annotated[str | None, _option("The sheet of a workbook.", _FILE)] = None,
    time_column: Annotated[str | None, _option("The column that holds the time.", _FILE)] = None,
) -> None:
    """Simulate a plant or play a record: to a file, as an OPC UA server, or as MQTT messages."""
    from tagcast.adapters.files import Reading, write_record
    from tagcast.simulator import PLANTS
    from tagcast.simulator.addresses import OPCUA_URL, Endpoints
    from tagcast.simulator.plant import START
    from tagcast.simulator.plant_toml import plant_toml, write_config

    serving = bool(opcua or mqtt or broker)
    pause = _duration("--wait", wait)
    reading = Reading(timezone, date_order, decimal, sheet, time_column)
    plant: Plant
    if source in PLANTS:
        _refuse(f"a file, not to {source}", target=target, lab_delay=lab_delay, **vars(reading))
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
            raise UserError(f"{source} is neither a file nor one of the plants {' and '.join(PLANTS)}")
        _refuse("sinter and converter, not to a file", out=out, days=days, seed=seed, fault=fault)
        if not serving:
            raise UserError("say where to play the file: --opcua URL, --mqtt URL or --broker")
        plant = _playback(Path(source), target, _duration("--lab-delay", lab_delay), reading)

    def offer_config(endpoints: Endpoints) -> None:
        text = plant_toml(plant, endpoints)
        if config_out:
            write_config(text, config_out)
            _say(f"Wrote {config_out}, the config that matches.")
        else:
            typer.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the console's code page

    def ready(endpoints: Endpoints) -> None:
        offer_config(endpoints)
        _say(f"Serving {source} on {' and '.join(filter(None, (endpoints.opcua, endpoints.mqtt)))}.")

    if out:
        record = plant.record(days or 60)
        write_record(record, out)
        _say(f"Wrote {len(record.rows):,} simulated rows to {out}.")
    if serving:
        from tagcast.simulator.serving import serve

        until = plant.now + days * DAY if days and not out else math.inf
        where: dict[str, Any] = {"opcua": opcua, "mqtt": mqtt, "broker": broker, "ready": ready, "say": _say}
        _run_until_stopped(serve(plant, speed=speed, wait=pause, until=until, exit_at_end=exit_at_end, **where))
    elif config_out:
        offer_config(Endpoints(opcua=OPCUA_URL))


def _say(text: str) -> None:
    typer.echo(text, err=True)


def _refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UserError(f"--{name.replace('_', '-')} applies to {where}")


def _duration(option: str, text: str | None) -> int | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None


def _playback(path: Path, labs: list[str] | None, lab_delay: int | None, reading: "Reading") -> "Plant":
    from tagcast.adapters.files import read_record
    from tagcast.simulator.playback import Playback, numeric_columns

    if not labs:
        labs = numeric_columns(read_record([path], [], reading=reading))[-1:]
        if not labs:
            raise UserError(f"{path} has no column of numbers")
        _say(f"No --target given: taking the last column of numbers, {labs[0]}, as the lab.")
    record = read_record([path], labs, reading=reading)
    for note in record.notes:
        _say(note)
    if lab_delay is None and any(record.series[lab].arrived is None for lab in labs):
        _say("No --lab-delay given: results arrive 1h after their sample.")
    return Playback(record, list(dict.fromkeys(labs)), lab_delay)


def _run_until_stopped(job: Coroutine[Any, Any, None]) -> None:
    import asyncio

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(job)
        # The loop's own signal handlers do not exist on Windows.
        stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
        before = {stop: signal.signal(stop, lambda *_: loop.call_soon_threadsafe(task.cancel)) for stop in stops}
        try:
            loop.run_until_complete(task)
        except asyncio.CancelledError:
            _say("Stopped.")
        finally:
            for stop, handler in before.items():
                signal.signal(stop, handler)
