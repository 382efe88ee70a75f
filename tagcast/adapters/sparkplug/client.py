"""The Sparkplug B connection."""

import asyncio

from tagcast.adapters.base import Outlet, Wiring
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.login import Login, client_id
from tagcast.adapters.sparkplug.edge import Edge
from tagcast.adapters.sparkplug.host import Host
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.events import Advice, Forecast


class SparkplugClient:
    """A host for the tags and an edge node for the outlets. Each needs its own last will, and so its own link."""

    def __init__(self, config: SparkplugConnection, wiring: Wiring) -> None:
        login, name, board = Login(config), client_id(config, wiring), Board("gaps", "rebirth_requests")
        self.health = board.health
        self._edge = Edge(config, wiring, login, f"{name}edge", board) if wiring.outlets else None
        # With nothing to read or write, the host still shows whether the broker lets us in.
        self._host = Host(config, wiring, login, name, board) if wiring.tags or not self._edge else None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for link in filter(None, (self._host, self._edge)):
                group.create_task(link.run())

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        if self._edge:
            self._edge.publish(outlet, message)
