"""The service's connections: which are open, and which messages go to which."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial

from tagcast.adapters.base import Connection, Outlet, RewirableConnection, Tenancy, Wiring
from tagcast.adapters.wiring import open_connection, wire
from tagcast.config import Plant
from tagcast.events import Advice, Forecast
from tagcast.live.engine.engine import Engine
from tagcast.live.service.jobs import Jobs
from tagcast.live.service.journal import keep_journal

_POLL = 0.1  # seconds between looks for a link that has come up


@dataclass
class ConnectionPlan:
    """What must be done to the connections for a config."""

    wirings: dict[str, Wiring]
    opened: dict[str, Connection]  # and not yet running
    rewired: list[str]
    closing: list[str]


class Switchboard:
    """Holds the connections. All but `plan` belongs to the event loop."""

    def __init__(self, engine: Engine, instance: str, tenancy: Tenancy) -> None:
        self.connections: dict[str, Connection] = {}
        self._engine, self._instance, self._tenancy = engine, instance, tenancy
        self.wirings: dict[str, Wiring] = {}
        self._outlets: dict[tuple[str, str | None], list[Outlet]] = {}  # by sensor and advised tag
        self._lasting: dict[tuple[str, int | str], Forecast | Advice] = {}  # for a link that comes up later

    def plan(self, plant: Plant, stopped_at: int | None) -> ConnectionPlan:
        """Changes nothing. Raises UserError for a connection that could never work."""
        router, before = self._engine.router, self._engine.plant.connections
        wirings = wire(plant, router.deliver, self._instance, stopped_at, router.when_stored, self._tenancy)
        plan = ConnectionPlan({wiring.name: wiring for wiring in wirings}, {}, [], [])
        for name, wiring in plan.wirings.items():
            same_peer = name in self.connections and before[name] == plant.connections[name]
            if same_peer and replace(self.wirings[name], stopped_at=stopped_at) == wiring:
                continue
            connection = open_connection(plant, wiring)
            if same_peer and isinstance(self.connections[name], RewirableConnection):
                plan.rewired.append(name)
            else:
                plan.opened[name] = connection
        plan.closing = [name for name in self.connections if name in plan.opened or name not in plan.wirings]
        return plan

    async def close(self, names: Collection[str], jobs: Jobs) -> None:
        await jobs.stop(job for name in names for job in (f"connection {name}", f"the journal of {name}"))
        for name in names:
            del self.connections[name], self._engine.health[name]

    def connect(self, plan: ConnectionPlan) -> None:
        """Carries out a plan, once what it closes is closed. The new connections still have to be started."""
        self.wirings, self._outlets = plan.wirings, {}
        self.connections |= plan.opened
        self._engine.health |= {name: connection.health for name, connection in plan.opened.items()}
        for name in plan.rewired:
            connection = self.connections[name]
            assert isinstance(connection, RewirableConnection)
            connection.rewire(plan.wirings[name])
        for wiring in plan.wirings.values():
            for outlet in wiring.outlets:
                self._outlets.setdefault((outlet.sensor, outlet.advised_tag), []).append(outlet)

    def start(self, names: Iterable[str], jobs: Jobs, vital: bool = True) -> None:
        for name in names:
            connection = self.connections[name]
            jobs.start(f"connection {name}", connection.run, vital)
            journal = partial(keep_journal, name, connection.health, self._engine.router.labs)
            jobs.start(f"the journal of {name}", journal)

    def publish(self, message: Forecast | Advice, lasting: bool) -> None:
        """A `lasting` message is not soon followed by another, so it is sent again whenever a link comes up."""
        key = message.sensor, message.tag if isinstance(message, Advice) else message.horizon
        if lasting:
            self._lasting[key] = message
        else:
            self._lasting.pop(key, None)
        for connection, outlet in self._receivers(message):
            if connection.health.up or not lasting:
                connection.publish(outlet, message)

    def forget(self, sensors: Collection[str]) -> None:
        self._lasting = {key: message for key, message in self._lasting.items() if key[0] not in sensors}

    async def resend_lasting(self) -> None:
        """Sends the lasting messages over each link that comes up, until cancelled."""
        sessions: dict[Connection, int] = {}
        while True:
            up = {each: each.health.counts["reconnects"] for each in self.connections.values() if each.health.up}
            new = {each for each, session in up.items() if sessions.get(each) != session}
            if new:
                self._resend(new)
            sessions = up
            await asyncio.sleep(_POLL)

    def _resend(self, connections: Collection[Connection]) -> None:
        now = self._engine.now or 0
        for message in self._lasting.values():
            for connection, outlet in self._receivers(message):
                if connection in connections and now <= message.valid_until:
                    connection.publish(outlet, message)

    def _receivers(self, message: Forecast | Advice) -> list[tuple[Connection, Outlet]]:
        outlets = self._outlets.get((message.sensor, message.tag if isinstance(message, Advice) else None), [])
        return [(self.connections[each.output.to], each) for each in outlets if each.output.to in self.connections]
