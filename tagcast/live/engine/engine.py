"""Has the live sensors tick when they are due. One thread runs it, so that no model holds up a connection."""

import gc
import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from tagcast.adapters.base import Health, wall_time
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Action, Advice, Forecast
from tagcast.live.changes import SensorChange
from tagcast.live.engine.clock import Clock, WallClock
from tagcast.live.engine.data_clock import DataClock
from tagcast.live.engine.input_log import InputLog
from tagcast.live.engine.router import Router
from tagcast.live.engine.runner import SensorRunner
from tagcast.models.base import Fitter
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.store import Store, StoreError
from tagcast.times import MINUTE, NEVER, SECOND

log = logging.getLogger("tagcast")
T = TypeVar("T")

_STARTING_FOR = 10 * MINUTE  # at the least: how long an output goes on saying that its sensor is starting
_WARMING_TURN = SECOND // 2  # short, so that ready sensors keep ticking; long, so that they cannot crowd out the rest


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
        self._input_log = InputLog()
        self.runners = self.new_runners(plant, plant.sensors)
        self.health: dict[str, Health] = {}  # by connection
        self.counts: Counter[str] = Counter()
        self.router = Router(plant, self.counts, wall)
        self.clock: Clock = WallClock(wall, self.router.inputs, self.counts)
        if plant.clock == "data":
            self.clock = DataClock(wall, self.router.inputs, self.counts)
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

    def new_runners(self, plant: Plant, names: Collection[str]) -> dict[str, SensorRunner]:
        """Empty ones. For any thread."""
        tags = plant.effective_tags()
        return {name: SensorRunner(name, plant, tags, self._store, self.fitter, self._input_log) for name in names}

    def load(self, changes: Mapping[str, SensorChange] | None = None) -> None:
        """Has the sensors start from the store. A heat's forecast is made only once, so that is taken up again."""
        gc.disable()  # loading makes no garbage, and looking for some would take a third of the time
        try:
            self.clock.resume(self.runners.values())
        finally:
            gc.enable()
        for name, runner in self.runners.items():
            if runner.config.heat and self.now is not None:
                runner.recall(self.now, advice=not (changes and changes[name].alters_advice))

    def first_messages(self) -> list[Forecast | Advice]:
        """What the outputs are to show until their sensors have ticked."""
        messages: list[Forecast | Advice] = []
        for runner in self.runners.values():
            if runner.forecasts:
                messages += [*runner.forecasts.values(), *runner.advice.values()]
            elif self.plant.clock == "wall" and runner.sensor.now > NEVER:
                blanks = runner.nothing(self._wall() - runner.config.wait - 1, Reason(Cause.STARTING))
                messages += [replace(each, valid_until=each.valid_until + _STARTING_FOR) for each in blanks]
        return messages

    def flush(self, sensors: Collection[str] | None = None) -> None:
        """Stores every lab result that has come in, and all that these sensors hold, or that all do."""
        self._take_in()
        for name in self.runners if sensors is None else sensors:
            self.runners[name].unsaved = True
        self._save()
        for name in self.runners if sensors is None else sensors:
            self.runners[name].cache(at_once=True)

    def replace_runners(self, plant: Plant, new: dict[str, SensorRunner], changes: Mapping[str, SensorChange]) -> None:
        """Takes a changed config, with new runners for the sensors that it changes. Call `flush` first."""
        self.plant, self.runners = plant, {name: new.get(name) or self.runners[name] for name in plant.sensors}
        for runner in self.runners.values():
            runner.retention = plant.retention
        for name, runner in new.items():
            self.clock.rejoin(runner)
            kept = [] if self.now is None else runner.recall(self.now, advice=not changes[name].alters_advice)
            if kept and runner.config.heat:
                self._publish(kept)

    def run(self) -> None:
        """Until stopped. Raises StoreError when the store fails."""
        while not self._stopping:
            self._wake.wait(self.step())
            self._wake.clear()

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
            if self.clock.stands_still():
                self._tell_of_outages(now)
        self._input_log.look(self._wall())
        self._answer_calls()
        return 0 if self._warm_some() else self.clock.pause(soonest)

    def act(self, sensor: str, action: Action) -> None:
        """Does what an operator asks. It is on disk when this returns."""
        runner, now = self.runners[sensor], self.now
        if now is None:
            raise UserError("the data clock has not started: no input has come in yet")
        if runner.busy:
            raise UserError(f"{sensor} is taking a change just now; try again in a moment")
        runner.sensor.act(action, now)
        with self._store.transaction():
            self._store.save_action(sensor, now, action)
            runner.save()
        log.info("%s: %s by %r", sensor, action.kind, action.who)

    def audit(self, sensor: str, kind: str, comment: str, who: str = "tagcast") -> None:
        with self._store.transaction():
            self._store.save_event(sensor, self.now or self._wall(), kind, comment, who)

    def _warm_some(self) -> bool:
        """Rebuilds the models of sensors that are not ready, for one turn. Says whether there were any."""
        cold = [runner for runner in self.runners.values() if not (runner.ready or runner.busy)]
        end = self._wall() + _WARMING_TURN
        for runner in cold:
            runner.warm()
            if self._wall() >= end:
                break
        return bool(cold)

    def _take_in(self) -> None:
        began = self._wall()
        for delivered, received in self.router.drain():
            for sample, now, overtaken in self.clock.admit(delivered, received):
                for name in self.router.route(sample, now):
                    runner = self.runners[name]
                    if overtaken or runner.sensor.now == NEVER:
                        self._tick(runner, now)
                    runner.add(sample, now)
        self.clock.caught_up(began)

    def _tick(self, runner: SensorRunner, now: int) -> float:
        """Issues what is due by `now`, and gives the time at which the sensor is next due."""
        if runner.restarted:
            runner.restarted = False
            for sample in self.router.standing(runner.sensor.process_tags, now):
                runner.add(sample, now)
        if not self.clock.is_ready(runner, now) or runner.busy:
            return math.inf
        wait = self.clock.wait(runner.config)
        if (due := runner.due() + wait) > now:
            return due
        if runner.received:
            self._save()  # so that they outlive a failure of the sensor
        oldest = self.clock.oldest_tick(runner, now)
        if messages := runner.advance(now - wait, oldest, self._doubts(runner)):
            self._publish(messages)
        return runner.due() + wait

    def _tell_of_outages(self, now: int) -> None:
        """While the clock stands still nothing expires, so what rests on a lost source is withdrawn here."""
        for runner in self.runners.values():
            outage = self._outage(runner)
            if outage and not runner.withdrawn:
                self._publish(runner.withdraw(now, outage))
            elif runner.withdrawn and not outage and runner.config.heat:
                self._publish(runner.recall(now))

    def _outage(self, runner: SensorRunner) -> Reason | None:
        for name in runner.sources:
            if (health := self.health.get(name)) and health.has_tried and not health.up:
                return Reason(Cause.CONNECTION_LOST, detail=name)
        # A source behind a broker can die while the broker lives.
        newest = [self.router.latest.get(tag) for tag in runner.sensor.process_tags]
        lost = [each for each in newest if each and each[0].time is None and _is_nan(each[0].value)]
        return Reason(Cause.INPUTS_LOST) if 2 * len(lost) > len(newest) else None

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
            runner.saved()
        receipts, self.router.receipts = self.router.receipts, []
        for receipt in receipts:
            receipt()
        for runner in unsaved:
            runner.cache()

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


def _is_nan(value: float | str) -> bool:
    return isinstance(value, float) and math.isnan(value)
