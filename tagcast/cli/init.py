"""`tagcast init`."""

from pathlib import Path
from typing import Annotated

from tagcast.cli.common import (
    duration,
    names,
    option,
    reads_files,
    say,
)
from tagcast.cli.replay import ONE, Exclude, Files, Heat, Inputs, LabDelays, Specs, target_settings
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

_MOST_OFFERS = 20_000
_CONNECT = "Matching columns to live tags"


@reads_files
def init(
    files: Files,
    target: Annotated[list[str], option("A lab value to forecast. Repeatable.", ONE, "COLUMN")],
    lab_delay: LabDelays = None,
    spec: Specs = None,
    inputs: Inputs = None,
    exclude: Exclude = None,
    heat: Heat = None,
    out: Annotated[Path, option("The new config. Default: plant.toml.", None, "FILE")] = Path("plant.toml"),
    opcua: Annotated[str | None, option("A server, such as opc.tcp://127.0.0.1:4840.", _CONNECT, "URL")] = None,
    mqtt: Annotated[str | None, option("A broker, such as mqtt://127.0.0.1:1883.", _CONNECT, "URL")] = None,
    wait: Annotated[str, option("How long to listen to the broker. Default: 5s.", _CONNECT, "DURATION")] = "5s",
    *,
    reading: ReadOptions,
) -> None:
    """Write a commented plant.toml for the sensors that an export makes."""
    if opcua and mqtt:
        raise UserError("give --opcua or --mqtt, not both; `tagcast browse` lists the other's tags, ready to paste")
    if out.exists():
        raise UserError(f"{out} exists already, and is left as it is; delete it, or choose another name with --out")

    import asyncio

    from tagcast.adapters.offers import Listing, Search
    from tagcast.cli.scores import say_what_was_read
    from tagcast.commissioning.draft import Draft
    from tagcast.commissioning.listing import bare_connection, survey
    from tagcast.config.write import write_config
    from tagcast.replay.reading import Exports, read_for_targets
    from tagcast.wording.printable import printable

    listen = duration("--wait", wait)
    url = opcua or mqtt
    connection = bare_connection(url) if url else None
    targets = target_settings(target, lab_delay, spec, heat=heat)
    sensors, record = read_for_targets(Exports(files, reading), targets, names(inputs), names(exclude))
    say_what_was_read(record, sensors)
    listing = Listing()
    state_dir = "state" if out.stem == "plant" else f"state-{out.stem}"  # two configs in a folder must not share one
    if connection:
        name, table, config = connection
        say(f"Looking for the columns' names on {config.location}.")
        try:
            listing = asyncio.run(survey(config, Search(name, out.parent / state_dir, listen, _MOST_OFFERS)))
        except UserError as error:
            say(f"No addresses could be filled in: {printable(str(error))}")
        if len(listing.offers) >= _MOST_OFFERS:  # a name that is unique among these may not be on the whole server
            say(f"No addresses were filled in: there are over {_MOST_OFFERS:,} to choose from.")
            listing = Listing()
        listing.needed = {name: table} | listing.needed
    draft = Draft(sensors, record, listing, state_dir)
    write_config(draft.text(), out)
    say(f"Wrote {out}. Left to do there, before it can run live:")
    for number, step in enumerate(draft.to_do(), 1):
        say(f"  {number}. {printable(step)}")
    given = [f"--{key.replace('_', '-')}" for key, value in vars(reading).items() if value]
    if given:
        say(f"A replay with --config needs {' and '.join(given)} again.")
    say(f"Then: tagcast check {out}")
