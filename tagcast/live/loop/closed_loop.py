"""Writes advice to the setpoints themselves, where the config allows it."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from tagcast.adapters.base import Outlet, WritableConnection
from tagcast.events import Advice, Forecast, Sample
from tagcast.live.loop.guard import LoopGuard
from tagcast.live.service.service import Service
from tagcast.reasons import Reason
from tagcast.reasons.advice import LoopCause, LoopMode, LoopState
from tagcast.store import StoreError, lock
from tagcast.times import SECOND
from tagcast.wording.loop import describe_loop

log = logging.getLogger("tagcast")

_POLL, _BEAT = 0.1, 1.0  # seconds
_SHOWN_FOR = 10 * SECOND  # then the status and the heartbeat fall to 0
_CONFIRM_WITHIN = 10.0  # seconds; and the advice's validity must have passed too
_BEATS = 30_000  # fits a 16-bit node
_STATUS_NUMBERS = {LoopMode.ADVISORY: 0, LoopMode.CLOSED: 1, LoopMode.DROPPED: 2, LoopMode.HOLDING: 3}
_AUDIT_KINDS = {LoopMode.ADVISORY: "loop-opened", LoopMode.CLOSED: "loop-closed", LoopMode.DROPPED: "loop-dropped"}


class _Loop:
    """The loop of sensors that share setpoints: feeds its guard, does the writes that it allows, shows the state."""

    def __init__(self, service: Service, sensors: Sequence[str]) -> None:
        plant = service.plant
        group = {name: plant.sensors[name] for name in plant.advice_group(sensors[0])}
        self._service, self._sensors, self._name = service, sensors, " and ".join(sensors)
        self._valid_for = max(each.valid_for for each in group.values())
        self._guard = LoopGuard(group)
        self._setpoints = self._guard.setpoints
        self._tags = [*self._setpoints, *self._guard.enables]
        self._outlets = [  # each a status and a heartbeat
            [Outlet(output, name, group[name].all_horizons, enable) for output in plant.loop_outputs(name)]
            for name in sensors
            for enable in plant.watched_tags(name)
        ]
        self._advised: dict[str, None] = {}  # the tags with advice that has not been acted on, in order
        self._wake = asyncio.Event()
        self._claim: ExitStack | None = None  # on the setpoints, while the loop is closed
        self._now = 0  # the sensor's time
        self._shown: LoopMode | None = None
        self._recorded: LoopMode | None = None
        self._holding = False  # as the audit trail has it
        self._beats, self._beat_at, self._wrote_at = 0, -math.inf, -math.inf
        self._arrivals: deque[tuple[Sample, int]] = deque()

    def _hear(self, message: Forecast | Advice) -> None:
        if isinstance(message, Advice) and message.sensor in self._sensors:
            self._guard.hear(message)
            self._advised[message.tag] = None
            self._wake.set()

    async def run(self) -> None:
        """Until cancelled."""
        service, router = self._service, self._service.engine.router
        service.listeners.append(self._hear)
        try:
            await service.ask(lambda: router.tap([(tag, self._arrivals) for tag in self._tags]))
            while True:
                await self._step()
        finally:
            service.listeners.remove(self._hear)
            router.untap(self._arrivals)
            self._guard.stop()
            self._release_setpoints()
            service.loops.update(dict.fromkeys(self._sensors, self._guard.state(self._now)))

    async def _step(self) -> None:
        self._show()
        await self._record_changes()
        await self._record_holds()
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL):
                await self._wake.wait()
        self._wake.clear()
        advised, self._advised = self._advised, {}
        await self._catch_up()
        await self._claim_setpoints()
        for tag in advised:
            await self._follow(tag)

    async def _catch_up(self) -> None:
        """Waits for the engine, so the heartbeat stops if that does."""
        engine, guard = self._service.engine, self._guard
        self._now = await self._service.ask(lambda: engine.now or 0)
        while self._arrivals:
            sample, arrived = self._arrivals.popleft()
            guard.see(sample.tag, math.nan if isinstance(sample.value, str) else sample.value, arrived)
        if time.monotonic() - self._wrote_at > _CONFIRM_WITHIN:
            guard.expect_confirmed(self._now - self._valid_for)

    async def _claim_setpoints(self) -> None:
        """The config cannot know every spelling of a node, nor what another process writes. The lock does."""
        if not self._guard.closed:
            self._release_setpoints()
        elif self._claim is None:
            try:
                nodes = [self._connection_of(tag).identify(tag) for tag in self._setpoints]
                self._claim = await asyncio.to_thread(lock, self._service.plant.state_dir / "setpoints", nodes)
            except StoreError:
                self._guard.drop(Reason(LoopCause.SETPOINT_TAKEN, self._setpoints))
            except ConnectionError as error:
                self._guard.drop(Reason(LoopCause.SERVER_FAILED, detail=str(error)))

    def _release_setpoints(self) -> None:
        if self._claim is not None:
            self._claim.close()
            self._claim = None

    async def _follow(self, tag: str) -> None:
        guard, fresh = self._guard, dict[str, float]()
        value = guard.next_write(tag, self._now)
        if value is None:
            return

        async def last_look() -> bool:
            """One read for both where they share a connection. Otherwise the setpoint is read last."""
            by_connection: dict[WritableConnection, list[str]] = {}
            for each in (*guard.enables, tag):
                by_connection.setdefault(self._connection_of(each), []).append(each)
            for connection, tags in by_connection.items():
                fresh.update(await connection.read(tags))
            return guard.still_allows(tag, fresh, self._now)

        try:
            read_back = await self._connection_of(tag).move(tag, value, last_look)
        except ConnectionError as error:
            guard.drop(Reason(LoopCause.SERVER_FAILED, detail=str(error)))
            return
        if read_back is not None:
            log.info("%s: wrote %s = %.7g, from %.7g", self._name, tag, value, fresh[tag])
            guard.wrote(tag, value, read_back, self._now)
            self._wrote_at = time.monotonic()

    async def _record_changes(self) -> None:
        """The log gets every change. The audit trail gets those that gave tagcast the setpoints, or took them away."""
        while self._guard.changes:
            state = self._guard.changes.popleft()
            self._log(state)
            was_closed, self._recorded = self._recorded == LoopMode.CLOSED, state.mode
            if was_closed or state.mode == LoopMode.CLOSED or state.reasons == (Reason(LoopCause.JUST_STARTED),):
                await self._audit(_AUDIT_KINDS[state.mode], state)
            self._holding = False

    async def _record_holds(self) -> None:
        state = self._guard.state(self._now)
        holding = state.mode == LoopMode.HOLDING
        if self._guard.closed and holding != self._holding:
            self._holding = holding
            self._log(state)
            await self._audit("loop-holding" if holding else "loop-resumed", state)

    async def _audit(self, kind: str, state: LoopState) -> None:
        for sensor in self._sensors:
            await self._service.audit(sensor, kind, describe_loop(state))

    def _log(self, state: LoopState) -> None:
        level = logging.WARNING if state.mode == LoopMode.DROPPED else logging.INFO
        log.log(level, "%s: loop %s", self._name, describe_loop(state))

    def _show(self) -> None:
        connections = self._service.connections
        # Whoever supervises the loop goes by these nodes, so it does not run without them.
        for output in (outlet.output for pair in self._outlets for outlet in pair):
            trouble = connections[output.to].health.problems.get(output.node or "")
            if trouble:
                self._guard.drop(Reason(LoopCause.CANNOT_SHOW), trouble)
        state = self._guard.state(self._now)
        self._service.loops.update(dict.fromkeys(self._sensors, state))
        if state.mode == self._shown and time.monotonic() - self._beat_at < _BEAT:
            return
        self._shown, self._beats, self._beat_at = state.mode, self._beats % _BEATS + 1, time.monotonic()
        for pair in self._outlets:
            for outlet, number in zip(pair, (_STATUS_NUMBERS[state.mode], self._beats), strict=True):
                self._writable(outlet.output.to).show(outlet, number, _SHOWN_FOR)

    def _connection_of(self, tag: str) -> WritableConnection:
        return self._writable(self._service.plant.tags[tag].source or "")

    def _writable(self, name: str) -> WritableConnection:
        connection = self._service.connections[name]
        assert isinstance(connection, WritableConnection), "the config admits no other in a loop"
        return connection


async def close_loops(service: Service) -> None:
    """Runs the loops beside the service. Of sensors that share setpoints, the first runs the loop for all."""

    async def run(sensor: str) -> None:
        plant = service.plant
        if not plant.loop_outputs(sensor):
            return
        closed = [name for name in plant.advice_group(sensor) if plant.loop_outputs(name)]
        if closed[0] == sensor:
            await _Loop(service, closed).run()

    await service.for_each_sensor(run)
