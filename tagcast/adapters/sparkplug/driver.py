"""Sparkplug B as a kind of connection."""

from tagcast.adapters.base import Connection, Driver, Wiring
from tagcast.adapters.mqtt.driver import list_broker
from tagcast.adapters.offers import Listing, Search
from tagcast.adapters.sparkplug.client import SparkplugClient
from tagcast.config.kinds.sparkplug import SparkplugConnection


class SparkplugDriver(Driver[SparkplugConnection]):
    """Opens and browses brokers that carry Sparkplug B."""

    def open(self, config: SparkplugConnection, wiring: Wiring) -> Connection:
        return SparkplugClient(config, wiring)

    async def browse(self, config: SparkplugConnection, search: Search) -> Listing:
        return await list_broker(config, "sparkplug", search)


DRIVER = SparkplugDriver()
