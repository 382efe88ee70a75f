"""The Sparkplug B connection."""

import asyncio

from tagcast.adapters.base import Outlet, Wiring
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.link import BrokerLink
from tagcast.adapters.mqtt.login import BrokerLogin
from tagcast.adapters.sparkplug.edge import EdgeNode
from tagcast.adapters.sparkplug.host import HostApplication
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.events import Advice, Forecast


class SparkplugClient:
    """A host for the tags and an edge node for the outlets. Each needs its own last will, and so its own link."""

    def __init__(self, config: SparkplugConnection, wiring: Wiring) -> None:
        self._config, self._login = config, BrokerLogin(config)
        self._tracker = HealthTracker("gaps", "rebirth_requests")
        self.health = self._tracker.health
        self._edge: EdgeNode | None = None
        self._host: HostApplication | None = None
        self._tasks: asyncio.TaskGroup | None = None
        self.rewire(wiring)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._start(self._host)
                self._start(self._edge)
        finally:
            self._tasks = None

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        if self._edge:
            self._edge.publish(outlet, message)

    def rewire(self, wiring: Wiring) -> None:
        """Goes on with these tags and outlets. Those that stay the same notice nothing."""
        if self._edge:
            self._edge.rewire(wiring)
        elif wiring.outlets:
            self._edge = EdgeNode(self._config, wiring, self._login, self._tracker)
            self._start(self._edge)
        if self._host:
            self._host.rewire(wiring)
        elif wiring.tags or not self._edge:  # with nothing to read or write, it still shows that the login works
            self._host = HostApplication(self._config, wiring, self._login, self._tracker)
            self._start(self._host)

    def _start(self, link: BrokerLink | None) -> None:
        if link and self._tasks:
            self._tasks.create_task(link.run())
