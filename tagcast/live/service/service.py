"""Runs a plant's connections, its engine and whatever else serves it, until told to stop."""

import asyncio
import hashlib
import logging
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from threadpoolctl import threadpool_limits

from tagcast.config import Plant
from tagcast.events import Action, Advice, Forecast
from tagcast.live.changes import adopt, describe_changes, read_tables
from tagcast.live.engine.engine import Engine
from tagcast.live.engine.fitter import WorkerFitter
from tagcast.live.service.jobs import Jobs
from tagcast.live.service.maintenance import answer_requests
from tagcast.live.service.requests import RequestBox
from tagcast.live.service.switchboard import Switchboard
from tagcast.models.base import Fitter, InlineFitter
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import LoopState
from tagcast.store import Store, StoreReader
from tagcast.times import NEVER

if TYPE_CHECKING:
    from tagcast.adapters.opcua import OwnOpcUaServer, Published

log = logging.getLogger("tagcast")
T = TypeVar("T")
SensorJob = Callable[[str], Awaitable[None]]

_STARTING = (Reason(Cause.STARTING),)


class Service:
    """A context manager, which holds the state.

    `subset` says that other processes run the config's other sensors. `source` is the config's file, which is read
    again on a reload. Setting `reload_wanted` asks for one, from any thread or a signal handler.
    """

    def __init__(
        self,
        plant: Plant,
        subset: bool = False,
        source: Path | None = None,
        reload_wanted: threading.Event | None = None,
    ) -> None:
        self.plant, self.subset, self.source = plant, subset, source and source.absolute()
        self.history, self.reload_wanted = StoreReader(plant.state_dir), reload_wanted or threading.Event()
        self.listeners: list[Callable[[Forecast | Advice], None]] = []  # told of all that is published, in the loop
        self.loops: dict[str, LoopState] = {}  # by sensor: the state of its closed loop
        self._sensor_jobs: list[SensorJob] = []
        self._server: OwnOpcUaServer | None = None
        instance = hashlib.sha256(repr(sorted(plant.sensors)).encode()).hexdigest()[:8] if subset else ""
        with ExitStack() as held:
            self.store = held.enter_context(Store(plant.state_dir, plant.sensors if subset else None))
            self.requests = RequestBox(plant.state_dir, list(plant.sensors) if subset else None)
            held.callback(self.requests.close)
            held.enter_context(threadpool_limits(1))
            fitter: Fitter = InlineFitter()
            if plant.clock == "wall":
                fitter = worker = WorkerFitter()
                held.callback(worker.close)
            self.engine = Engine(plant, self.store, fitter, self._hand_over)
            self.switchboard = Switchboard(self.engine, instance)
            changes = adopt(self.store, plant, source and read_tables(source))
            for line in describe_changes(changes):
                log.info("%s", line)
            self.engine.load(changes)
            ends = [runner.sensor.now for runner in self.engine.runners.values() if runner.sensor.now > NEVER]
            self.switchboard.connect(self.switchboard.plan(plant, min(ends, default=None)))
            self.connections = self.switchboard.connections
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

    async def for_each_sensor(self, job: SensorJob) -> None:
        """Runs `job` for each sensor, until cancelled. A reload stops and starts it for the sensors that it changes."""
        self._sensor_jobs.append(job)
        for sensor in self.plant.sensors:
            self.jobs.start(_job_name(job, sensor), partial(job, sensor))
        try:
            await asyncio.Future()
        finally:
            self._sensor_jobs.remove(job)
            await self.jobs.stop([_job_name(job, sensor) for sensor in self.plant.sensors])

    async def run(self, extras: Sequence[Callable[[Self], Awaitable[None]]] = ()) -> None:
        """Until cancelled, or until a `UserError` such as a full disk. Either way the outputs are marked first."""
        self._loop, self.jobs = asyncio.get_running_loop(), Jobs()
        if self.plant.server:
            from tagcast.adapters.opcua import OwnOpcUaServer

            plant = self.plant
            self._server = OwnOpcUaServer(self.plant.server, self._published(), plant.state_dir, plant.clock == "data")
            self.listeners.append(self._server.publish)
            self.jobs.start("[server]", self._server.run)
        self._publish(self.engine.first_messages())
        self.switchboard.start(self.connections, self.jobs)
        self.jobs.start("the outputs", self.switchboard.greet_links)
        for extra in (*extras, answer_requests):
            self.jobs.start(f"{extra.__name__}()", partial(extra, self))
        engine = self._loop.run_in_executor(None, self.engine.run)
        try:
            done, _ = await asyncio.wait([engine, self.jobs.failure], return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                each.result()
        finally:
            self.engine.stop()
            await asyncio.wait([engine])
            await self.jobs.stop()
            self.engine.flush()

    async def stop_sensor_jobs(self, sensors: Collection[str]) -> None:
        await self.jobs.stop([_job_name(job, sensor) for job in self._sensor_jobs for sensor in sensors])
        for sensor in sensors:
            self.loops.pop(sensor, None)

    def start_sensor_jobs(self, sensors: Iterable[str]) -> None:
        for sensor in sensors:
            for job in self._sensor_jobs:
                self.jobs.start(_job_name(job, sensor), partial(job, sensor), vital=False)

    def take_plant(self, plant: Plant) -> None:
        """From now on this is the config. Call it once the engine has taken it."""
        self.plant = plant
        if self._server:
            self._server.rewire(self._published())

    def _published(self) -> dict[str, "Published"]:
        from tagcast.adapters.opcua import Published

        tags = self.plant.tags
        return {
            name: Published(sensor.all_horizons, tuple(move.tag for move in sensor.moves), tags[sensor.lab].unit)
            for name, sensor in self.plant.sensors.items()
        }

    def _hand_over(self, messages: list[Forecast | Advice]) -> None:
        self._loop.call_soon_threadsafe(self._publish, messages)

    def _publish(self, messages: list[Forecast | Advice]) -> None:
        for message in messages:
            config = self.plant.sensors.get(message.sensor)
            self.switchboard.publish(message, stands=bool(config and config.heat) or message.reasons == _STARTING)
            for listener in self.listeners:
                listener(message)


def _job_name(job: SensorJob, sensor: str) -> str:
    return f"{getattr(job, 'func', job).__name__}() of {sensor}"
