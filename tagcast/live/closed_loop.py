"""Writes advice to the setpoints themselves, where the config allows it."""

import asyncio
import logging
import math
import time
from collections import deque
from contextlib import suppress

from tagcast.adapters.base import Outlet, WritableConnection
from tagcast.events import Advice, Forecast, Sample
from tagcast.live.loop_guard import LoopGuard, Mode
from tagcast.live.service import Service
from tagcast.times import SECOND
from tagcast.wording import describe

log = logging.getLogger("tagcast")

_POLL, _BEAT = 0.1, 1.0  # seconds
_SHOWN_FOR = 10 * SECOND  # then the status and the heartbeat fall to 0
_CONFIRM_WITHIN = 10.0  # seconds; and the advice's validity must have passed too
_BEATS = 30_000  # fits a 16-bit node


class _Loop:
    """One sensor's loop."""

    def __init__(self, service: Service, sensor: str) -> None:
        config = service.plant.sensors[sensor]
        assert config.advice
        self._service, self._sensor = service, sensor
        self._guard = LoopGuard(sensor, config.advice)
        self.tags = [*(move.tag for move in config.moves), self._guard.enable]
        self._outlets = [
            Outlet(output, sensor, config.all_horizons, self._guard.enable)
            for output in service.plant.loop_outputs(sensor)
        ]
        self._advice: dict[str, Advice] = {}
        self._wake = asyncio.Event()
        self._shown: Mode | None = None
        self._beats, self._beat_at, self._wrote_at = 0, -math.inf, -math.inf
        self.arrivals: deque[tuple[Sample, int]] = deque()

    def hear(self, message: Forecast | Advice) -> None:
        if isinstance(message, Advice) and message.sensor == self._sensor:
            self._advice[message.tag] = message
            self._wake.set()

    async def run(self) -> None:
        while True:
            self._show()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL):
                    await self._wake.wait()
            self._wake.clear()
            await self._catch_up()
            for tag in list(self._advice):
                await self._follow(self._advice.pop(tag))

    async def _catch_up(self) -> int:
        """Waits for the engine, so the heartbeat stops if that does. Gives the sensor's time."""
        engine, guard = self._service.engine, self._guard
        now = await self._service.ask(lambda: engine.now) or 0
        while self.arrivals:
            sample, arrived = self.arrivals.popleft()
            guard.see(sample.tag, math.nan if isinstance(sample.value, str) else sample.value, arrived)
        if time.monotonic() - self._wrote_at > _CONFIRM_WITHIN:
            guard.expect_confirmed(now - engine.runners[self._sensor].config.valid_for)
        return now

    async def _follow(self, advice: Advice) -> None:
        if advice.advised in (None, advice.current) or self._guard.mode != Mode.CLOSED:
            return
        now = await self._catch_up()
        if (value := self._guard.next_write(advice, now)) is None:
            return
        connection = self._connection(self._service.plant.tags[advice.tag].source)
        try:
            read_back = await connection.move(advice.tag, value)
        except ConnectionError as error:
            self._guard.drop(str(error))
            return
        log.info("%s: wrote %s = %.7g, from %.7g", self._sensor, advice.tag, value, advice.current)
        self._guard.wrote(advice.tag, value, read_back, now)
        self._wrote_at = time.monotonic()

    def _show(self) -> None:
        guard = self._guard
        connection = self._connection(self._outlets[0].output.to)
        # Whoever supervises the loop goes by these two nodes, so it does not run without them.
        troubles = (connection.health.problems.get(outlet.output.node or "") for outlet in self._outlets)
        if guard.mode == Mode.CLOSED and (trouble := next(filter(None, troubles), None)):
            guard.drop(f"its status or heartbeat cannot be written ({describe(trouble)})")
        self._service.loops[self._sensor] = guard.words
        if guard.mode == self._shown and time.monotonic() - self._beat_at < _BEAT:
            return
        self._shown, self._beats, self._beat_at = guard.mode, self._beats % _BEATS + 1, time.monotonic()
        for outlet, number in zip(self._outlets, (guard.mode, self._beats), strict=True):
            connection.show(outlet, number, _SHOWN_FOR)

    def _connection(self, name: str | None) -> WritableConnection:
        connection = self._service.connections[name or ""]
        assert isinstance(connection, WritableConnection), "the config admits no other in a loop"
        return connection


async def close_loops(service: Service) -> None:
    """Runs beside the service."""
    loops = [_Loop(service, name) for name in service.plant.sensors if service.plant.loop_outputs(name)]
    if not loops:
        return
    await service.ask(lambda: service.engine.router.tap([(tag, loop.arrivals) for loop in loops for tag in loop.tags]))
    service.listeners += [loop.hear for loop in loops]
    try:
        async with asyncio.TaskGroup() as group:
            for loop in loops:
                group.create_task(loop.run())
    finally:
        for loop in loops:
            service.listeners.remove(loop.hear)
        service.loops |= dict.fromkeys(service.loops, "advisory: the loop has stopped")
