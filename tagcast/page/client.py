"""The page's way to the engine's thread: it never waits for ever, and many viewers cost no more than one."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from statistics import median
from time import monotonic
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from tagcast.config import SensorConfig
from tagcast.config.plant import nearest
from tagcast.events import Action
from tagcast.live.engine.runner import SensorRunner
from tagcast.live.service.service import Service
from tagcast.page.views import LiveViews, connections, result_view
from tagcast.streamer import GradeGains
from tagcast.times import SECOND

T = TypeVar("T")

STUCK_AFTER = 60.0  # seconds without an answer. Rebuilding a sensor's models takes a few.
PATIENCE = 8.0  # for an answer to a viewer
_PULSE = 1.0
_JUDGED_WITHIN = 5.0  # the longest that the answer to an entered result waits for its verdict
# The data clock has stopped once it has not moved for this many seconds, and for so many times its usual pause.
STOPPED_AFTER, _USUAL_PAUSES = 30.0, 3
_SHARED_FOR = 0.5  # an overview serves all who ask within this time


class EngineClient:
    """Puts the page's questions and actions to the engine, and watches that it and its clock are alive."""

    def __init__(self, service: Service) -> None:
        self.service, self._views = service, LiveViews(service)
        self._closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._answered = self._clock_moved = monotonic()
        self._pauses: deque[float] = deque(maxlen=9)  # between the clock's latest moves
        self._overview: tuple[float, dict[str, Any]] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def watch(self) -> None:
        """Until cancelled. From then on, every question is refused."""
        try:
            await self._take_pulse()
        finally:
            self._closed.set_result(None)

    async def _take_pulse(self) -> None:
        """So that `silence` can be read without the engine."""
        before = None
        while True:
            now = await self.service.ask(lambda: self.service.engine.now)
            self._answered = monotonic()
            if now != before:
                if before is not None:
                    self._pauses.append(self._answered - self._clock_moved)
                before, self._clock_moved = now, self._answered
            await asyncio.sleep(_PULSE)

    @property
    def silence(self) -> float:
        """Seconds since the engine last answered."""
        return monotonic() - self._answered

    @property
    def is_stuck(self) -> bool:
        return self.silence > STUCK_AFTER

    @property
    def clock_stopped(self) -> bool:
        """The data clock stops when its source dies, so no forecast would ever run out by it."""
        limit = max(STOPPED_AFTER, _USUAL_PAUSES * median(self._pauses or [0]))
        return self.service.plant.clock == "data" and self._answered - self._clock_moved > limit

    def config(self, sensor: str) -> SensorConfig:
        sensors = self.service.plant.sensors
        if sensor not in sensors:
            raise HTTPException(404, f"there is no sensor {sensor!r}; {nearest(sensor, sensors)}")
        return sensors[sensor]

    async def overview(self) -> dict[str, Any]:
        return await self._in_time(self._shared_overview(), PATIENCE) | self._surroundings()

    async def sensor(self, name: str) -> dict[str, Any]:
        return (
            await self.ask(name, lambda runner: self._views.sensor(runner, self.clock_stopped)) | self._surroundings()
        )

    async def what_if(self, name: str, given: Mapping[str, float | str]) -> dict[str, Any]:
        return await self.ask(name, lambda runner: self._views.what_if(runner, given, self.clock_stopped))

    async def gains(self, name: str) -> list[GradeGains]:
        """A grade at a time, as its models may have to be rebuilt, and the ticks must not wait for all of those."""

        def of_grade(grade: float, runner: SensorRunner) -> tuple[GradeGains, ...]:
            return runner.sensor.gains(curves=True, grades=[grade])

        grades = await self.ask(name, lambda runner: runner.sensor.grades())
        return [gains for grade in grades for gains in await self.ask(name, partial(of_grade, grade))]

    async def ask(self, sensor: str, question: Callable[[SensorRunner], T]) -> T:
        """`question` runs on the engine's thread, between ticks."""
        self.config(sensor)
        return await self._in_time(self.service.ask(lambda: question(self.service.engine.runners[sensor])), PATIENCE)

    async def act(self, sensor: str, action: Action) -> dict[str, Any] | None:
        """Gives the result that the action concerns, if that is judged soon enough to say so."""
        self.config(sensor)
        doubt = "; see in the audit trail if it was done"
        sample = await self._in_time(self.service.act(sensor, action), 4 * PATIENCE, doubt)
        self._overview = None
        with suppress(HTTPException):  # the action is done, whatever happens now
            return await self._judged(sensor, sample) if sample else None
        return None

    async def _judged(self, sensor: str, sample: str) -> dict[str, Any] | None:
        """A new result is judged once the inputs up to its arrival are in."""

        def look(runner: SensorRunner) -> tuple[dict[str, Any] | None, bool]:
            result = runner.result(sample)
            if result and result.state != "received":
                return result_view(result), False
            return None, result is not None and not self.clock_stopped

        deadline = monotonic() + min(self.config(sensor).wait / SECOND + _PULSE, _JUDGED_WITHIN)
        while True:
            view, is_coming = await self.ask(sensor, look)
            if not is_coming or monotonic() > deadline:
                return view
            await asyncio.sleep(_PULSE / 10)

    async def _shared_overview(self) -> dict[str, Any]:
        async with self._one_at_a_time:
            if self._overview is None or monotonic() - self._overview[0] > _SHARED_FOR:
                view = await self.service.ask(lambda: self._views.overview(self.clock_stopped))
                self._overview = (monotonic(), view)
            return self._overview[1]

    def _surroundings(self) -> dict[str, Any]:
        service = self.service
        return {
            "clock": service.plant.clock,
            "clock_still": round(self._answered - self._clock_moved),
            "clock_stopped": self.clock_stopped,
            "behind": service.engine.clock.behind / SECOND,
            "connections": connections(service),
            "standby": service.share.status.message(),
        }

    async def _in_time(self, job: Awaitable[T], patience: float, advice: str = "") -> T:
        answer = asyncio.ensure_future(job)
        try:
            waits: list[asyncio.Future[Any]] = [answer, self._closed]
            await asyncio.wait(waits, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                why = "is stopping" if self._closed.done() else "is too busy to answer"
                raise HTTPException(503, f"tagcast {why}{advice}")
            return answer.result()
        finally:
            answer.cancel()
