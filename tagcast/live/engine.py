"""Has the live sensors tick when they are due. One thread runs it, so that no model holds up a connection."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from tagcast.adapters.base import Health, wall_time
from tagcast.adapters.store import Store, StoreError
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Action, Advice, Forecast
from tagcast.live.clock import Clock, WallClock
from tagcast.live.data_clock import DataClock
from tagcast.live.router import Router
from tagcast.live.runner import SensorRunner
from tagcast.models.base import Fitter
from tagcast.reasons import Reasons
from tagcast.times import NEVER

log = logging.getLogger("tagcast")
T = TypeVar("T")


class Engine:
    """Schedules a plant's sensors. `call` and `stop` are for any thread; the rest belongs to the one that runs it."""

    def __init__(
        self,
        plant: Plant,
        store: Store,
        fitter: Fitter,
        publish: Callable[[list[Forecast | Advice]], None],
        wall: Callable[[], int] = wall_time,
    ) -> None:
        self.plant, self.fitter, self._store, self._publish = plant, fitter, store, publish
        tags = plant.effective_tags()
        self.runners = {name: SensorRunner(name, plant, tags, store, fitter) for name in plant.sensors}
        self.health: dict[str, Health] = {}  # by connection
        self.counts: Counter[str] = Counter()
        self.router = Router(plant, self.counts, wall)
        self.clock: Clock = WallClock(wall, self.router.inputs, self.counts)
        if plant.clock == "data":
            self.clock = DataClock(self.router.inputs, self.counts, plant.state_dir)
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._wall, self._wake, self._stopping = wall, self.router.wake, False

    @property
    def now(self) -> int | None:
        """None until the data clock has had its first input."""
        return self.clock.now

    def call(self, job: Callable[[], T]) -> Future[T]:
        """Runs `job` on the engine's thread, between ticks."""
        future: Future[T] = Future()
        self._calls.append((job, future))
        self._wake.set()
        return future

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def load(self) -> None:
        self.clock.resume(self.runners.values())

    def run(self) -> None:
        """Until stopped. Raises StoreError when the store fails."""
        while not self._stopping:
            self._wake.wait(self.step())
            self._wake.clear()

    def finish(self) -> None:
        """Stores what came in while the connections were closing."""
        self._take_in()
        for runner in self.runners.values():
            runner.unsaved = True
        self._save()

    def step(self) -> float:
        """Does what is due, and gives the seconds until there may be more."""
        if self.clock.went_back():
            self._save()
            self.load()
        self._take_in()
        self._save()
        soonest = math.inf
        if (now := self.now) is not None:
            # The clock is read anew for each, since the ones before it took time.
            soonest = min(self._tick(runner, self.now or now) for runner in self.runners.values())
            self._save()
        self._answer_calls()
        # One at a time, so that the sensors that are ready keep ticking.
        if cold := next((runner for runner in self.runners.values() if not runner.ready), None):
            cold.warm()
            return 0
        return self.clock.pause(soonest)

    def act(self, sensor: str, action: Action) -> None:
        """Does what an operator asks. It is on disk when this returns."""
        runner, now = self.runners[sensor], self.now
        if now is None:
            raise UserError("the data clock has not started: no input has come in yet")
        runner.sensor.act(action, now)
        with self._store.transaction():
            self._store.save_action(sensor, now, action)
            runner.save()
        log.info("%s: %s by %r", sensor, action.kind, action.who)

    def audit(self, sensor: str, kind: str, comment: str, who: str = "tagcast") -> None:
        with self._store.transaction():
            self._store.save_event(sensor, self.now or self._wall(), kind, comment, who)

    def _take_in(self) -> None:
        for delivered, received in self.router.drain():
            for sample, now, overtaken in self.clock.admit(delivered, received):
                for name in self.router.route(sample, now):
                    runner = self.runners[name]
                    if overtaken or runner.sensor.now == NEVER:
                        self._tick(runner, now)
                    runner.add(sample, now)

    def _tick(self, runner: SensorRunner, now: int) -> float:
        """Issues what is due by `now`, and gives the time at which the sensor is next due."""
        if runner.restarted:
            runner.restarted = False
            for sample in self.router.standing(runner.sensor.process_tags, now):
                runner.add(sample, now)
        if not self.clock.is_ready(runner, now):
            return now
        wait = self.clock.wait(runner.config)
        if runner.due() <= now - wait:
            if runner.received:
                self._save()  # so that they outlive a failure of the sensor
            oldest = self.clock.oldest_tick(runner, now)
            if messages := runner.advance(now - wait, oldest, self._doubts(runner)):
                self._publish(messages)
        return runner.due() + wait

    def _doubts(self, runner: SensorRunner) -> Reasons:
        for name in runner.sources:
            if health := self.health.get(name):
                # What overflows the engine's own queue is lost to every connection.
                health = replace(health, swamped_at=max(health.swamped_at, self.router.swamped_at))
                if doubts := self.clock.doubts(runner.config, name, health):
                    return doubts
        return ()

    def _save(self) -> None:
        """Writes what has changed in one transaction. Only then are lab results acknowledged."""
        if unsaved := [runner for runner in self.runners.values() if runner.unsaved]:
            with self._store.transaction():
                for runner in unsaved:
                    runner.save()
        for runner in unsaved:
            runner.log_received()
        receipts, self.router.receipts = self.router.receipts, []
        for receipt in receipts:
            receipt()

    def _answer_calls(self) -> None:
        for _ in range(len(self._calls)):
            job, future = self._calls.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
                    if isinstance(error, StoreError):
                        raise
