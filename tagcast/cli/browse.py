"""`tagcast browse`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from tagcast.cli import common
from tagcast.cli.common import option, say
from tagcast.errors import UserError

_MOST = 100_000


def browse(
    source: Annotated[
        str, Argument(metavar="URL|PLANT.TOML", help="opc.tcp://, mqtt:// or mqtts://, or a config with the login.")
    ],
    connection: Annotated[str | None, option("Only this connection of the config.", metavar="NAME")] = None,
    wait: Annotated[str, option("How long to listen to a broker. Default: 5s.", metavar="DURATION")] = "5s",
    limit: Annotated[int, option("List at most this many for a connection. Default: 1000.", metavar="N")] = 1000,
) -> None:
    """List a server's nodes or a broker's topics, ready to paste into plant.toml. Reads only."""
    import asyncio

    from tagcast.adapters.offers import Listing, Search
    from tagcast.commissioning.listing import bare_connection, paste_lines, survey
    from tagcast.config.connection import Capability
    from tagcast.config.plant import nearest
    from tagcast.wording.printable import printable

    listen, listing, plant = common.duration("--wait", wait), Listing(), None
    if not 1 <= limit <= _MOST:
        raise UserError(f"--limit: expected 1 to {_MOST}, got {limit}")
    if "://" not in source and (source.endswith(".toml") or Path(source).is_file()):
        plant = common.load_plant(Path(source))
        if not plant.connections:
            raise UserError(f"{source} has no [connections.NAME] table; add one, or browse a URL")
        if connection and connection not in plant.connections:
            raise UserError(f"--connection: {source} has no {connection!r}; {nearest(connection, plant.connections)}")
        chosen = {name: config for name, config in plant.connections.items() if connection in (None, name)}
        # One that cannot be browsed is passed over, unless there is no other.
        chosen = {name: config for name, config in chosen.items() if config.can(Capability.BROWSE)} or chosen
    else:
        common.refuse("a config, not to a URL", connection=connection)
        name, listing.needed[name], config = bare_connection(source)
        chosen = {name: config}
    failures = []
    for name, config in chosen.items():
        say(f"Looking at {config.location}.")
        try:
            found = asyncio.run(survey(config, Search(name, plant.state_dir if plant else Path(), listen, limit)))
        except UserError as error:
            failures.append(printable(str(error)))
            continue
        listing.offers += found.offers
        listing.needed |= found.needed
        if len(found.offers) >= limit:
            say(f"Stopped at {limit:,}; there may be more. Raise --limit to see them.")
        elif not found.offers:
            longer = ", or listen longer with --wait" if found.listened else ""
            say(f"Found nothing. Check the user's right to read{longer}.")
    if listing.offers:
        typer.echo("\n".join(paste_lines(listing, plant)).encode())  # TOML is UTF-8, whatever the console's code page
    if failures:
        hint = "" if plant else "\nFor a login or encryption, put the connection in plant.toml and browse that file."
        raise UserError("\n".join(failures) + hint)
