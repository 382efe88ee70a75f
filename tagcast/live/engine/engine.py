"""Has the live sensors tick when they are due. One thread runs it, so that no model holds up a connection."""

import gc
import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from tagcast.adapters.base import Health, wall_time
from tagcast.config import Plant
from tagcast.config.setpoints import advice_groups
from tagcast.control import AdviceGroup
from tagcast.errors import UserError
from tagcast.events import Action
from tagcast.history.history import History
from tagcast.history.merging import Merge
from tagcast.live.changes import SensorChange, adopt
from tagcast.live.engine.actions import carry_out
from tagcast.live.engine.clock import Clock, WallClock
from tagcast.live.engine.data_clock import DataClock
from tagcast.live.engine.input_log import InputLog
from tagcast.live.engine.outage_watch import OutageWatch
from tagcast.live.engine.router import Router
from tagcast.live.engine.runner import Message, SensorRunner
from tagcast.live.engine.state import State
from tagcast.live.reload import ConfigChange
from tagcast.models.base import Fitter
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.store import Store, StoreError
from tagcast.times import MINUTE, SECOND

T = TypeVar("T")

_STARTING_FOR = 10 * MINUTE  # at the least: how long an output goes on saying that its sensor is starting
_PUBLISH_EVERY = SECOND // 10  # while many sensors tick in turn, since each hand-over wakes two other threads
_REBUILDING_TURN = SECOND // 2  # short enough for ready sensors to keep ticking
_REBUILDING_SHARE = 3  # times what the rest of a step took, if that is longer. Else a large fleet's start would crawl


class Engine:
    """Schedules a plant's sensors. It belongs to the thread that runs it, unless a method says otherwise."""

    def __init__(
        self,
        plant: Plant,
        store: Store,
        fitter: Fitter,
        publish: Callable[[list[Message]], None],
        wall: Callable[[], int] = wall_time,
    ) -> None:
        self.plant, self.fitter = plant, fitter
        self._store, self._publish, self._wall = store, publish, wall
        self.health: dict[str, Health] = {}  # by connection
        self.counts: Counter[str] = Counter()
        self.router = Router(plant, self.counts, wall)
        clock = DataClock if plant.clock == "data" else WallClock
        self.clock: Clock = clock(wall, self.router.inputs, self.counts)
        self._input_log = InputLog()
        self.runners = self.new_runners(plant, plant.sensors)
        self._groups: dict[str, AdviceGroup] = {}  # by sensor, for those that share setpoints
        self._regroup(plant.sensors)
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._outages = OutageWatch(self.health, self.router, publish)
        self._stopping = False

    @property
    def now(self) -> int | None:
        """None until the data clock has had its first input."""
        return self.clock.now

    def call(self, job: Callable[[], T]) -> Future[T]:
        """Runs `job` on the engine's thread, between ticks. For any thread."""
        future: Future[T] = Future()
        self._calls.append((job, future))
        self.router.wake.set()
        return future

    def stop(self) -> None:
        """For any thread."""
        self._stopping = True
        self.router.wake.set()

    def new_runners(self, plant: Plant, names: Collection[str]) -> dict[str, SensorRunner]:
        """Empty ones. For any thread."""
        shared = (plant, plant.effective_tags(), self._store, self.fitter, self.router, self._input_log)
        grouped = {name for group in advice_groups(plant.sensors) if len(group) > 1 for name in group}
        return {name: SensorRunner(name, *shared, name in grouped) for name in names}

    def load(self, changes: Mapping[str, SensorChange] | None = None) -> None:
        """Has all sensors start from the store.

        As much time again goes to their models, before values and ticks compete for it. With a cache, that is enough.
        """
        runners, began = self.runners.values(), self._wall()
        gc.disable()  # loading makes no garbage, and looking for some would take a third of the time
        try:
            for runner in runners:
                self._load(runner, began - runner.pace.reach_at_start)
        finally:
            gc.enable()
        self._rebuild_for(self._wall() - began)
        self.clock.expect([runner.pace for runner in runners])
        self.clock.resume(max(runner.sensor.now for runner in runners))
        for runner in runners:
            if not runner.pace.repeats and self.now is not None:
                runner.restore_last_messages(self.now, not (changes and changes[runner.name].alters_advice))

    def first_messages(self) -> list[Message]:
        """What the outputs are to show until their sensors have ticked."""
        messages: list[Message] = []
        for runner in self.runners.values():
            if runner.forecasts:
                messages += [*runner.forecasts.values(), *runner.advice.values()]
            elif runner.has_run and not self.clock.waits:
                blanks = runner.bad_messages(self._wall() - runner.pace.wait - 1, Reason(Cause.STARTING))
                messages += [replace(each, valid_until=each.valid_until + _STARTING_FOR) for each in blanks]
        return messages

    def flush(self, sensors: Collection[str] | None = None) -> None:
        """Stores every lab result that has come in, and all that these sensors hold, or that all do."""
        names = self.runners if sensors is None else sensors
        self._take_in()
        self._save(also=names)
        for name in names:
            self.runners[name].cache(at_once=True)

    def reconfigure(self, change: ConfigChange, new: dict[str, SensorRunner], who: str) -> dict[str, SensorChange]:
        """Takes a changed config, with new runners for the sensors that it changes. Call `rebuild` afterwards."""
        self.flush(change.leaving)
        changes = adopt(self._store, change.new, change.tables, who)
        renamed = change.renamed_tags(changes)
        self.router.reroute(change.new, renamed, change.outdated_tags(renamed))
        self.plant = change.new
        self.runners = {name: new.get(name) or self.runners[name] for name in self.plant.sensors}
        self._regroup(new)
        self.clock.expect([runner.pace for runner in self.runners.values()])
        for name, runner in new.items():
            self._load(runner, self._wall() - runner.pace.reach)
            self._lend(runner)
            if self.now is not None:
                kept = runner.restore_last_messages(self.now, not changes[name].alters_advice)
                if kept and not runner.pace.repeats:
                    self._publish(kept)
        return changes

    def begin_import(self, history: History, who: str) -> Merge:
        """Stops the sensor for an import. Call `end_import` and `rebuild` afterwards."""
        runner = self.runners.get(history.sensor)
        if runner is None or runner.config.lab != history.lab:
            raise UserError(f"the config of {history.sensor} has changed meanwhile; import again")
        self.flush([runner.name])
        self._lend(runner)
        return Merge(self._store, history, runner.sensor.now if runner.has_run else self.now, who)

    def end_import(self, sensor: str, merge: Merge) -> str:
        """Merges what is left, and has the sensor start from the store. Gives what was done, in words."""
        while merge.step():
            pass
        self.flush([sensor])
        summary = merge.finish(self.now)
        if merge.changed and self.now is None:
            self.load()
        elif merge.changed:
            self._load(self.runners[sensor], self._wall() - self.runners[sensor].pace.reach)
        return summary

    def rebuild(self) -> None:
        """Rebuilds the models of the lent sensors. For another thread, so that the other sensors tick on time."""
        for runner in self.runners.values():
            if runner.state is State.LENT:
                runner.rebuild()

    def run(self) -> None:
        """Until stopped. Raises StoreError when the store fails."""
        while not self._stopping:
            self.router.wake.wait(self.step())
            self.router.wake.clear()

    def step(self) -> float:
        """Does what is due, and gives the seconds until there may be more."""
        began = self._wall()
        if self.clock.went_back():
            self._save()
            self.load()
        self._take_in()
        self._save()
        soonest, now = math.inf, self.now
        if now is not None:
            if not self.clock.waits:
                self._outages.tell(self.runners.values(), now)
            with self._store.audit_watch.looking_once():
                soonest = self._tick_all(now)
            self._save()
            if self.clock.stands_still():
                self._outages.withdraw(self.runners.values(), now)
        self._input_log.look(self._wall())
        self._answer_calls()
        turn = max(_REBUILDING_TURN, _REBUILDING_SHARE * (self._wall() - began))
        return 0 if self._rebuild_for(turn) else self.clock.pause(soonest)

    def act(self, sensor: str, action: Action) -> str | None:
        """Does what an operator asks: see `carry_out`."""
        if self.now is None:
            raise UserError("the data clock has not started: no input has come in yet")
        return carry_out(action, sensor, self.runners, self._store, self.now, self.plant.retention)

    def audit(self, sensor: str, kind: str, comment: str, who: str = "tagcast") -> None:
        with self._store.transaction():
            self._store.save_event(sensor, self.now or self._wall(), kind, comment, who)

    def _load(self, runner: SensorRunner, since: int) -> None:
        """A sensor that has run before makes up for the ticks that it has missed `since` then."""
        if self.clock.waits:
            runner.load(self.now, cutoff=None)
            return
        now = self._wall()
        runner.load(now, cutoff=now)
        runner.skip_to(since if runner.has_run else now - runner.pace.reach_at_start)

    def _lend(self, runner: SensorRunner) -> None:
        """Under a clock that waits, the engine has time to do the work itself."""
        if not self.clock.waits:
            runner.lend()

    def _rebuild_for(self, span: int) -> bool:
        """Rebuilds the models of sensors that have just been loaded, for so long. Says whether there were any."""
        loaded = [runner for runner in self.runners.values() if runner.state is State.LOADED]
        end = self._wall() + span
        for runner in loaded:
            if self._wall() >= end:
                break
            runner.rebuild()
        return bool(loaded)

    def _take_in(self) -> None:
        began = self._wall()
        for delivered, received in self.router.drain():
            for sample, now, overtaken in self.clock.admit(delivered, received):
                readers = [self.runners[name] for name in self.router.route(sample, now)]
                for runner in readers:
                    if (overtaken or not runner.has_run) and self._due_at(runner) <= now:
                        self._publish(self._tick(runner, now)[0])
                for runner in readers:
                    runner.add(sample, now)
        self.clock.caught_up(began)

    def _tick_all(self, now: int) -> float:
        """Issues what is due, and gives the time at which more will be."""
        soonest, published_at = math.inf, self._wall()
        messages: list[Message] = []
        for runner in self.runners.values():
            due_at = self._due_at(runner)
            if due_at <= now:
                issued, due_at = self._tick(runner, now)
                messages += issued
                now = self.now or now  # that took time
                if abs(self._wall() - published_at) >= _PUBLISH_EVERY:
                    self._publish(messages)
                    messages, published_at = [], self._wall()
            soonest = min(soonest, due_at)
        self._publish(messages)
        return soonest

    def _due_at(self, runner: SensorRunner) -> float:
        return runner.due() + self.clock.wait(runner.pace)

    def _tick(self, runner: SensorRunner, now: int) -> tuple[list[Message], float]:
        """Has a sensor issue what is due. Gives the messages, and the time at which it is next due.

        Sensors that share setpoints tick together, so that their advice is solved once for all of them.
        """
        group = self._groups.get(runner.name)
        together = [self.runners[name] for name in group.sensors] if group else [runner]
        ready = [each for each in together if self._get_ready(each, now)]
        if runner not in ready:
            return [], math.inf
        wait = max(self.clock.wait(each.pace) for each in ready)
        due = [each for each in ready if each.due() + wait <= now]
        messages = [message for each in due for message in self._advance(each, now, wait)]
        if group and due:
            messages += self._advise(group, together, now - wait)
        return messages, runner.due() + wait

    def _get_ready(self, runner: SensorRunner, now: int) -> bool:
        """Says whether the sensor can tick."""
        if runner.state is State.LOADED and self.clock.waits:
            runner.rebuild()
        if not runner.is_ready:
            runner.skip_to(now - runner.pace.reach)
        return runner.is_ready

    def _advance(self, runner: SensorRunner, now: int, wait: int) -> list[Message]:
        if runner.has_unsaved_results:
            self._save()  # so that they outlive a failure of the sensor
        oldest = self.clock.oldest_tick(runner.pace, now, runner.has_run)
        self.clock.note_delay(runner.name, runner.pace, runner.next_tick(), now)
        return runner.advance(now - wait, oldest, self._doubts(runner))

    def _advise(self, group: AdviceGroup, runners: list[SensorRunner], now: int) -> list[Message]:
        """A sensor that is not running holds its setpoints, and publishes its own bad messages."""
        running = [each for each in runners if each.state is State.RUNNING]
        for each in runners:
            if each not in running:
                group.forget(each.name)
        try:
            blocks = group.advise(outlook for each in running for outlook in each.take_outlooks())
        except Exception as error:  # it stays with this group, as a sensor's failure stays with that sensor
            return [message for each in running for message in each.fail(error, now)]
        return [message for each in running for message in each.take_advice(blocks)]

    def _regroup(self, changed: Collection[str]) -> None:
        """Makes new groups for the changed sensors that share setpoints."""
        self._groups = {name: self._groups[name] for name in self._groups.keys() & self.runners.keys() - set(changed)}
        for names in advice_groups(self.plant.sensors):
            if len(names) > 1 and names[0] in changed:
                group = AdviceGroup({name: self.plant.sensors[name] for name in names}, self.plant.tags)
                self._groups |= dict.fromkeys(names, group)

    def _doubts(self, runner: SensorRunner) -> Reasons:
        for name in runner.sources:
            health = self.health.get(name)
            if health:
                # What overflows the engine's own queue is lost to every connection.
                health = replace(health, swamped_at=max(health.swamped_at, self.router.swamped_at))
                doubts = self.clock.doubts(runner.pace, name, health)
                if doubts:
                    return doubts
        return ()

    def _save(self, also: Collection[str] = ()) -> None:
        """Writes what has changed in one transaction. Only then are lab results acknowledged."""
        unsaved = [runner for runner in self.runners.values() if runner.has_unsaved or runner.name in also]
        if unsaved:
            with self._store.transaction(), self._store.batch():
                for runner in unsaved:
                    runner.save(self.plant.retention)
        for runner in unsaved:
            runner.saved()
        self.router.acknowledge()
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
