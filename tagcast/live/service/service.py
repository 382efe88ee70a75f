"""Runs a plant's connections, its engine and whatever else serves it, until told to stop."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from threadpoolctl import threadpool_limits

from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Action, Advice, Forecast
from tagcast.history.history import History
from tagcast.live.changes import adopt, describe_changes, read_tables
from tagcast.live.engine.engine import Engine
from tagcast.live.engine.fitter import WorkerFitter
from tagcast.live.engine.runner import SensorRunner
from tagcast.live.reload import ConfigChange, read_config
from tagcast.live.service.former_sessions import empty_former_sessions
from tagcast.live.service.jobs import Jobs
from tagcast.live.service.requests import IMPORT, Request
from tagcast.live.service.share import Share
from tagcast.live.service.switchboard import ConnectionPlan, Switchboard
from tagcast.models.base import Fitter, InlineFitter
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import LoopState
from tagcast.store import Store, StoreReader

if TYPE_CHECKING:
    from tagcast.adapters.opcua import OwnOpcUaServer, Published

log = logging.getLogger("tagcast")
T = TypeVar("T")
SensorJob = Callable[[str], Awaitable[None]]

_STARTING = (Reason(Cause.STARTING),)
_FORMER_SESSIONS = "emptying former sessions"


class Service:
    """A context manager, which holds the state.

    `subset` and `source` make its `Share`, unless one is given: `plant` is then the part of that which it has taken.
    Setting `reload_wanted` asks for a reload, from any thread or a signal handler.
    """

    def __init__(
        self,
        plant: Plant,
        subset: bool = False,
        source: Path | None = None,
        reload_wanted: threading.Event | None = None,
        share: Share | None = None,
    ) -> None:
        self.plant = plant
        self.share = share = share or Share(plant, subset, source)
        self.reload_wanted = reload_wanted or threading.Event()
        self.changing = asyncio.Lock()  # held while sensors come, go or take an import
        self.listeners: list[Callable[[Forecast | Advice], None]] = []  # told of all that is published, in the loop
        self.loops: dict[str, LoopState] = {}  # by sensor: the state of its closed loop
        self._sensor_jobs: list[SensorJob] = []
        self._server: OwnOpcUaServer | None = None
        with ExitStack() as held:
            whole = share.is_whole(plant, share.plant)
            self.store = held.enter_context(Store(share.backend(), None if whole else plant.sensors))
            self.history = self.store.reader
            self._mailbox = held.enter_context(closing(share.open_mailbox()))
            held.enter_context(threadpool_limits(1))
            fitter: Fitter = InlineFitter()
            if plant.clock == "wall":
                fitter = worker = WorkerFitter()
                held.callback(worker.close)
            self.engine = Engine(plant, self.store, fitter, self._hand_over)
            self.switchboard = Switchboard(self.engine, share.instance, share.tenancy)
            changes = adopt(self.store, plant, share.source and read_tables(share.source))
            for line in describe_changes(changes):
                log.info("%s", line)
            self.engine.load(changes)
            ends = [runner.sensor.now for runner in self.engine.runners.values() if runner.has_run]
            stopped_at = share.heard_until(plant.sensors) or min(ends, default=None)
            self.switchboard.connect(self.switchboard.plan(plant, stopped_at))
            self.connections = self.switchboard.connections
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    async def ask(self, job: Callable[[], T]) -> T:
        """Runs `job` on the engine's thread, where the sensors may be read."""
        return await asyncio.wrap_future(self.engine.call(job))

    async def act(self, sensor: str, action: Action) -> str | None:
        return await self.ask(lambda: self.engine.act(sensor, action))

    async def audit(self, sensor: str, kind: str, comment: str) -> None:
        """Adds to a sensor's audit trail, in tagcast's own name. It is on disk when this returns."""
        await self.ask(lambda: self.engine.audit(sensor, kind, comment))

    async def for_each_sensor(self, job: SensorJob) -> None:
        """Runs `job` for each sensor, until cancelled. A reload stops and starts it for the sensors that it changes."""
        self._sensor_jobs.append(job)
        self._start_sensor_jobs(job, self.plant.sensors, vital=True)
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
        self._empty_former_sessions()
        self.jobs.start("the outputs", self.switchboard.resend_lasting)
        self.jobs.start("the requests", partial(self._mailbox.serve, self._answer, self.reload_wanted))
        for extra in extras:
            self.jobs.start(f"{extra.__name__}()", partial(extra, self))
        engine = self._loop.run_in_executor(None, self.engine.run)
        for each in (engine, self.jobs.failure):
            each.add_done_callback(_note_failure)
        try:
            done, _ = await asyncio.wait([engine, self.jobs.failure], return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                each.result()
        finally:
            self.engine.stop()
            await asyncio.wait([engine])
            await self.jobs.stop()
            self.engine.flush()

    async def reload(self, who: str, file_fingerprint: str | None = None) -> list[str]:
        """Takes the config file as it is now, and gives what changed, in words. Hold `changing`.

        Raises UserError if it is refused, and then nothing has changed.
        """
        share = self.share
        read = partial(read_config, share.plant, share.source, share.subset, file_fingerprint)
        return await self._change_to(read, who)

    async def take_over(self) -> None:
        """Starts those sensors of its share that have become free. Hold `changing`."""
        await self._change_to(lambda: (self.share.plant, None), "tagcast")

    async def _change_to(self, read: Callable[[], tuple[Plant, object]], who: str) -> list[str]:
        change, runners, plan = await asyncio.to_thread(self._prepare, read)
        await self._stop_sensor_jobs(change.leaving)
        await self.jobs.stop([_FORMER_SESSIONS])  # one of them may be about to be used again
        await self.switchboard.close(plan.closing, self.jobs)
        self.switchboard.forget(change.leaving)

        changes = await self.ask(lambda: self.engine.reconfigure(change, runners, who))

        self.plant = change.new
        if self._server:
            self._server.rewire(self._published())
        self.switchboard.connect(plan)
        self.switchboard.start(plan.opened, self.jobs, vital=False)
        self._empty_former_sessions()
        for job in self._sensor_jobs:
            self._start_sensor_jobs(job, change.coming, vital=False)
        await asyncio.to_thread(self.engine.rebuild)
        await asyncio.to_thread(self.share.keep_only, self.plant.sensors)
        return describe_changes(changes)

    def _prepare(
        self, read: Callable[[], tuple[Plant, object]]
    ) -> tuple[ConfigChange, dict[str, SensorRunner], ConnectionPlan]:
        """Does all that is slow or can be refused. What runs is left as it is."""
        share, (wanted, tables) = self.share, read()
        try:
            plant = share.take(wanted)
            if not plant.sensors:
                raise UserError("all of its sensors would then be another process's; stop one of the two")
            change = ConfigChange(self.plant, plant, tables)
            runners = self.engine.new_runners(plant, change.coming)
            plan = self.switchboard.plan(plant, share.heard_until(change.coming) or self.engine.now)
        except UserError:
            share.keep_only(self.plant.sensors)
            raise
        share.plant, self.store.holds_all = wanted, share.is_whole(plant, wanted)
        return change, runners, plan

    async def _import(self, request: Request) -> list[str]:
        """Merges a history that a command has left in the request's folder."""
        engine = self.engine
        history = await asyncio.to_thread(History.from_store, StoreReader(request.folder), request.details)
        begin = partial(engine.begin_import, history, request.who)
        if engine.clock.waits:
            return [await self.ask(lambda: engine.end_import(history.sensor, begin()))]
        try:
            merge = await self.ask(begin)
            while await self.ask(merge.step):  # the other sensors tick between the steps
                pass
            return [await self.ask(lambda: engine.end_import(history.sensor, merge))]
        finally:
            await asyncio.to_thread(engine.rebuild)

    async def _answer(self, request: Request) -> list[str]:
        async with self.changing:
            if request.kind == IMPORT:
                return await self._import(request)
            return await self.reload(request.who, request.details.get("fingerprint"))

    def _empty_former_sessions(self) -> None:
        job = partial(empty_former_sessions, self.plant, self.switchboard.wirings, self.engine, self.store)
        self.jobs.start(_FORMER_SESSIONS, job, vital=False)

    def _start_sensor_jobs(self, job: SensorJob, sensors: Iterable[str], vital: bool) -> None:
        for sensor in sensors:
            self.jobs.start(_job_name(job, sensor), partial(job, sensor), vital)

    async def _stop_sensor_jobs(self, sensors: Collection[str]) -> None:
        await self.jobs.stop([_job_name(job, sensor) for job in self._sensor_jobs for sensor in sensors])
        for sensor in sensors:
            self.loops.pop(sensor, None)

    def _published(self) -> dict[str, "Published"]:
        from tagcast.adapters.opcua import Published

        tags = self.plant.tags
        return {
            name: Published(sensor.all_horizons, tuple(move.tag for move in sensor.moves), tags[sensor.lab].unit)
            for name, sensor in self.plant.sensors.items()
        }

    def _hand_over(self, messages: list[Forecast | Advice]) -> None:
        if messages:
            self._loop.call_soon_threadsafe(self._publish, messages)

    def _publish(self, messages: list[Forecast | Advice]) -> None:
        if not self.share.tenancy.is_valid():
            return
        for message in messages:
            runner = self.engine.runners.get(message.sensor)
            is_repeated = (runner is None or runner.pace.repeats) and message.reasons != _STARTING
            self.switchboard.publish(message, lasting=not is_repeated)
            for listener in self.listeners:
                listener(message)


def _note_failure(ended: "asyncio.Future[None]") -> None:
    """A lost database fails the engine and the jobs alike. One is raised; asyncio would log the other."""
    if not ended.cancelled() and ended.exception():
        log.debug("stopping", exc_info=ended.exception())


def _job_name(job: SensorJob, sensor: str) -> str:
    return f"{getattr(job, 'func', job).__name__}() of {sensor}"
