"""A folder of exports as a kind of connection."""

from tagcast.adapters.base import Connection, Driver, Wiring, wall_time
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.folder.watcher import FolderWatcher
from tagcast.adapters.offers import Listing, Search
from tagcast.adapters.polling import PollingClient, as_listing, as_series, in_background, wanted_names
from tagcast.config.kinds.folder import FolderConnection
from tagcast.errors import UserError
from tagcast.events import Series


class FolderDriver(Driver[FolderConnection]):
    """Watches and browses folders, and reads their history."""

    def open(self, config: FolderConnection, wiring: Wiring) -> Connection:
        watcher = FolderWatcher(config, wanted_names(wiring), patient=not wiring.checking)
        return PollingClient(watcher, wiring, config.poll, config.look_back, config.good is not None)

    async def browse(self, config: FolderConnection, search: Search) -> Listing:
        watcher = FolderWatcher(config, WantedNames((), None, (), ()), patient=False)
        rows = await in_background(lambda: watcher.fetch(wall_time() - config.look_back))
        if watcher.faults and not rows:
            raise UserError("\n".join(watcher.faults.values()))
        return as_listing(rows, search)

    async def read_history(self, config: FolderConnection, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
        watcher = FolderWatcher(config, wanted_names(wiring), patient=False)
        rows = await in_background(lambda: watcher.fetch(start))
        if watcher.faults:
            raise UserError("\n".join(watcher.faults.values()))
        return as_series(rows, wiring, start, end)


DRIVER = FolderDriver()
