"""Runs a plant's connections, its engine and whatever else serves it, until told to stop."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, TypeVar

from threadpoolctl import threadpool_limits

from tagcast.adapters.base import Connection, Outlet
from tagcast.adapters.store import Store, StoreReader
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Action, Advice, Forecast
from tagcast.live.engine import Engine
from tagcast.live.fitter import WorkerFitter
from tagcast.live.journal import keep_journals
from tagcast.live.wiring import open_connection, wire
from tagcast.models.base import Fitter, InlineFitter
from tagcast.reasons.advice import LoopState
from tagcast.times import NEVER

log = logging.getLogger("tagcast")
T = TypeVar("T")
_RESTART_AFTER = 5  # seconds


class Service:
    """A context manager, which holds the state. `subset` says that other processes run the config's other sensors."""

    def __init__(self, plant: Plant, subset: bool = False) -> None:
        self.plant, self.history = plant, StoreReader(plant.state_dir)
        self.listeners: list[Callable[[Forecast | Advice], None]] = []  # told of all that is published, in the loop
        self.loops: dict[str, LoopState] = {}  # by sensor: the state of its closed loop
        instance = hashlib.sha256(repr(sorted(plant.sensors)).encode()).hexdigest()[:8] if subset else ""
        self.connections: dict[str, Connection] = {}
        self._outlets: dict[tuple[str, str | None], list[tuple[Connection, Outlet]]] = {}
        with ExitStack() as held:
            store = held.enter_context(Store(plant.state_dir, plant.sensors if subset else None))
            held.enter_context(threadpool_limits(1))
            fitter: Fitter = InlineFitter()
            if plant.clock == "wall":
                fitter = worker = WorkerFitter()
                held.callback(worker.close)
            self.engine = Engine(plant, store, fitter, self._hand_over)
            self.engine.load()
            ends = [runner.sensor.now for runner in self.engine.runners.values() if runner.sensor.now > NEVER]
            router = self.engine.router
            for wiring in wire(plant, router.deliver, instance, min(ends, default=None), router.when_stored):
                connection = self.connections[wiring.name] = open_connection(plant, wiring)
                self.engine.health[wiring.name] = connection.health
                for outlet in wiring.outlets:
                    self._outlets.setdefault((outlet.sensor, outlet.advised_tag), []).append((connection, outlet))
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    async def ask(self, job: Callable[[], T]) -> T:
        """Runs `job` on the engine's thread, where the sensors may be read."""
        return await asyncio.wrap_future(self.engine.call(job))

    async def act(self, sensor: str, action: Action) -> None:
        await self.ask(lambda: self.engine.act(sensor, action))

    async def audit(self, sensor: str, kind: str, comment: str) -> None:
        """Adds to a sensor's audit trail, in tagcast's own name. It is on disk when this returns."""
        await self.ask(lambda: self.engine.audit(sensor, kind, comment))

    async def for_each_sensor(self, job: Callable[[str], Awaitable[None]]) -> None:
        """Runs `job` for each sensor, until cancelled."""
        await asyncio.gather(*map(job, self.plant.sensors))

    async def run(self, extras: Sequence[Callable[[Self], Awaitable[None]]] = ()) -> None:
        """Until cancelled, or until a `UserError` such as a full disk. Either way the outputs are marked first."""
        self._loop = asyncio.get_running_loop()
        jobs: dict[str, Callable[[], Awaitable[None]]] = {name: each.run for name, each in self.connections.items()}
        jobs |= {f"{extra.__name__}()": partial(extra, self) for extra in extras}
        jobs["the journal"] = partial(keep_journals, self.engine.health, self.engine.router.labs)
        if self.plant.server:
            jobs["[server]"] = self._own_server()
        engine = self._loop.run_in_executor(None, self.engine.run)
        tasks = [asyncio.create_task(_keep_running(name, job), name=name) for name, job in jobs.items()]
        try:
            done, _ = await asyncio.wait([engine, *tasks], return_when=asyncio.FIRST_EXCEPTION)
            for each in done:
                each.result()
        finally:
            self.engine.stop()
            await asyncio.wait([engine])
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self.engine.finish()

    def _own_server(self) -> Callable[[], Awaitable[None]]:
        from tagcast.adapters.opcua import OwnOpcUaServer, Published

        plant = self.plant
        assert plant.server
        published = {
            name: Published(sensor.all_horizons, tuple(move.tag for move in sensor.moves), plant.tags[sensor.lab].unit)
            for name, sensor in plant.sensors.items()
        }
        server = OwnOpcUaServer(plant.server, published, plant.state_dir, plant.clock == "data")
        self.listeners.append(server.publish)
        return server.run

    def _hand_over(self, messages: list[Forecast | Advice]) -> None:
        self._loop.call_soon_threadsafe(self._publish, messages)

    def _publish(self, messages: list[Forecast | Advice]) -> None:
        for message in messages:
            advised = message.tag if isinstance(message, Advice) else None
            for connection, outlet in self._outlets.get((message.sensor, advised), ()):
                connection.publish(outlet, message)
            for listener in self.listeners:
                listener(message)


async def _keep_running(name: str, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await job()
        except UserError:
            raise
        except Exception as error:
            log.error("%s failed (%s: %s); starting it again", name, type(error).__name__, error)
            log.debug("%s: details", name, exc_info=True)
            await asyncio.sleep(_RESTART_AFTER)
