"""A database as a kind of connection."""

import logging
from contextlib import suppress

from tagcast.adapters.base import Connection, Driver, Wiring, wall_time
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.offers import Listing, Search
from tagcast.adapters.polling import PollingClient, Row, as_listing, as_series, in_background, wanted_names
from tagcast.adapters.sql.database import Database
from tagcast.config.kinds.sql import SqlConnection
from tagcast.errors import UserError
from tagcast.events import Series

log = logging.getLogger("tagcast")


class SqlDriver(Driver[SqlConnection]):
    """Opens and browses databases, and reads their history."""

    def open(self, config: SqlConnection, wiring: Wiring) -> Connection:
        return PollingClient(
            Database(config, wanted_names(wiring)), wiring, config.poll, config.look_back, config.good is not None
        )

    async def browse(self, config: SqlConnection, search: Search) -> Listing:
        database = Database(config, WantedNames((), None, (), ()))
        return as_listing(await in_background(lambda: _look(database, wall_time() - config.look_back)), search)

    async def read_history(self, config: SqlConnection, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
        wanted = wanted_names(wiring)
        database = Database(config, wanted)
        rows = await in_background(lambda: database.fetch(start))
        for name in database.faults.keys() & wanted.names:
            log.warning("%s: %s", wiring.name, database.faults[name])
        return as_series(rows, wiring, start, end)


def _look(database: Database, since: int) -> list[Row]:
    """Where the database answers and the query does not, the error shows what there is to query."""
    try:
        rows = database.fetch(since)
    except UserError as error:
        tables = ""
        with suppress(UserError):
            tables = database.describe_tables()
        raise UserError(f"{error}\nThe database has: {tables}" if tables else str(error)) from None
    if database.faults and not rows:
        raise UserError(next(iter(database.faults.values())))
    return rows


DRIVER = SqlDriver()
