"""OPC UA as a kind of connection."""

from tagcast.adapters.base import Connection, Driver, Wiring
from tagcast.adapters.offers import Listing, Offer, Search, shown
from tagcast.adapters.opcua.client import OpcUaClient
from tagcast.adapters.opcua.explore import browse, probe_outputs
from tagcast.adapters.opcua.history import read_history
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.events import Series
from tagcast.reasons import Reason


class OpcUaDriver(Driver[OpcUaConnection]):
    """Opens, browses and tests OPC UA servers, and reads their history."""

    def open(self, config: OpcUaConnection, wiring: Wiring) -> Connection:
        return OpcUaClient(config, wiring)

    async def browse(self, config: OpcUaConnection, search: Search) -> Listing:
        listing = Listing()
        for found in await browse(config.url, config, search.state_dir, search.limit):
            keys = {"from": search.name, "node": found.node}
            places = (found.path, found.node.partition(";")[2].partition("=")[2])
            remark = f"{found.type}{', writable' * found.writable}: {shown(found.value)}"
            listing.offers.append(Offer(keys, places, remark, usable=not found.type.endswith("[]")))
        return listing

    async def read_history(self, config: OpcUaConnection, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
        return await read_history(config, wiring, start, end)

    async def probe_outputs(self, config: OpcUaConnection, wiring: Wiring) -> dict[str, Reason | None]:
        return await probe_outputs(config, wiring)


DRIVER = OpcUaDriver()
