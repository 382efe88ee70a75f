"""Feeds the live sensors and has them tick. One thread runs it, so that no model holds up a connection."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from tagcast.adapters.base import Health, wall_time
from tagcast.adapters.store import Store, StoreError
from tagcast.config import Plant, Tag
from tagcast.errors import UserError
from tagcast.events import Action, Advice, Forecast, LabResult, Sample
from tagcast.live.clock import AHEAD, FUTURE, LEAP, SKEW, DataClock
from tagcast.live.station import Station
from tagcast.models.base import Fitter
from tagcast.streamer.feed import NEVER
from tagcast.times import MINUTE, SECOND, format_duration, format_time

log = logging.getLogger("tagcast")
T = TypeVar("T")

MAX_QUEUED = 500_000  # samples. Past it inputs are dropped, and past twice as many, labs too.
MAX_LABEL = 200  # characters
_CATCH_UP = 100_000  # ticks that a leap of the data clock may bring
_SWAMPED_FOR = 15 * SECOND  # after the last sign of it
_POLL = 0.05  # seconds


class Engine:
    """`deliver`, `call` and `stop` are for any thread. The rest belongs to the thread that runs it."""

    def __init__(
        self,
        plant: Plant,
        tags: Mapping[str, Tag],
        store: Store,
        fitter: Fitter,
        publish: Callable[[list[Forecast | Advice]], None],
        wall: Callable[[], int] = wall_time,
    ) -> None:
        self.plant, self.fitter, self._store, self._publish, self._wall = plant, fitter, store, publish, wall
        self.stations = {name: Station(name, plant, tags, store, fitter) for name in plant.sensors}
        self.health: dict[str, Health] = {}  # by connection
        self.latest: dict[str, tuple[Sample, int]] = {}  # each tag's newest sample, and when it arrived
        self.counts: Counter[str] = Counter()
        self.behind = 0  # how late the slowest of the last ticks was, in ms
        self._routes: dict[str, list[Station]] = {}
        self._taps: dict[str, list[deque[tuple[Sample, int]]]] = {}
        self._sources: dict[str, set[str]] = {}
        inputs: set[str] = set()
        for name, station in self.stations.items():
            process = plant.process_tags(name)
            inputs.update(process)
            self._sources[name] = {source for tag in process if (source := plant.tags[tag].source)}
            for tag in {*process, *station.config.lab_tags}:
                self._routes.setdefault(tag, []).append(station)
        configs = plant.sensors.values()
        self.labs = {tag for config in configs for tag in config.lab_tags}
        self._inputs = inputs - self.labs
        self._texts = {tag for config in configs for tag in (*config.label_tags, config.lab_time)}
        self._inbox: deque[tuple[Sample, int]] = deque()
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._wake, self._stopping = threading.Event(), False
        self._dirty: set[Station] = set()
        self._received: list[tuple[Station, LabResult]] = []
        self._named: set[tuple[str, str]] = set()
        self._clock: DataClock | None = None
        self._resumed_at: int | None = None
        self._started, self._last_wall, self._swamped_at = False, wall(), 0

    @property
    def now(self) -> int | None:
        """None until the data clock has had its first input."""
        return self._clock.now if self._clock else self._wall()

    def deliver(self, sample: Sample) -> None:
        if len(self._inbox) < MAX_QUEUED or (sample.tag in self.labs and len(self._inbox) < 2 * MAX_QUEUED):
            self._inbox.append((sample, self._wall()))
        else:
            self.counts["samples dropped"] += 1
            self._swamped_at = self._wall()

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
        wall = self._wall() if self.plant.clock == "wall" else None
        for station in self.stations.values():
            station.load(wall)
            if wall is not None:
                station.issue_from = wall - station.config.wait
        if wall is None:
            last = max(station.sensor.now for station in self.stations.values())
            leap = max(LEAP, *(10 * (station.config.every or 0) for station in self.stations.values()))
            self._resumed_at = last + 1 if last > NEVER else None
            self._clock = DataClock(self._inputs, self.counts, self._resumed_at, leap)

    def run(self) -> None:
        """Until stopped. Raises StoreError when the store fails."""
        while not self._stopping:
            self._wake.wait(self.step())
            self._wake.clear()

    def finish(self) -> None:
        """Stores what came in while the connections were closing."""
        self._take_in()
        self._dirty.update(self.stations.values())
        self._save()

    def step(self) -> float:
        """Does what is due, and gives the seconds until there may be more."""
        self._mind_the_wall_clock()
        self._take_in()
        self._save()
        now, soonest = self.now, math.inf
        if now is not None:
            soonest = min(self._tick(station, now) for station in self.stations.values())
            self._save()
        for _ in range(len(self._calls)):
            job, future = self._calls.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
                    if isinstance(error, StoreError):
                        raise
        # One at a time, so that the sensors that are ready keep ticking.
        if cold := next((station for station in self.stations.values() if not station.ready), None):
            cold.warm()
            return 0
        return _POLL if self._clock else min(_POLL, max(soonest - self._wall(), 0) / SECOND)

    def act(self, sensor: str, action: Action) -> None:
        """Done and on disk when this returns."""
        station, now = self.stations[sensor], self.now
        if now is None:
            raise UserError("the data clock has not started: no input has come in yet")
        changed = station.sensor.act(action, now)
        station.changed += [result for result in changed if result.state != "received"]
        with self._store.transaction():
            self._store.save_action(sensor, now, action)
            station.save()
        log.info("%s: %s by %r", sensor, action.kind, action.who)

    def tap(self, queues: Iterable[tuple[str, deque[tuple[Sample, int]]]]) -> None:
        """Each queue gets every sample of its tag, from the standing one on. `latest` can miss a brief one."""
        self._taps = {}
        for tag, queue in queues:
            self._taps.setdefault(tag, []).append(queue)
            if tag in self.latest:
                queue.append(self.latest[tag])

    def _take_in(self) -> None:
        inbox, clock = self._inbox, self._clock
        for _ in range(len(inbox)):
            sample, now = inbox.popleft()
            if type(sample.value) is str:
                sample = self._read_text(sample, sample.value)
            if clock:
                for sample, now in clock.take(sample):  # noqa: B020
                    self._route(sample, now)
            elif sample.time is not None and sample.time > now + AHEAD and sample.tag in self._inputs:
                self._count(FUTURE, sample.tag)
                self._route(Sample(sample.tag, None, math.nan), now)
            else:
                self._route(sample, now)

    def _route(self, sample: Sample, now: int) -> None:
        if sample.kind != "historical":
            self.latest[sample.tag] = (sample, now)
            for queue in self._taps.get(sample.tag, ()):
                queue.append((sample, now))
        if self._clock and not self._started:
            self._started = True
            for station in self.stations.values():
                self._tick(station, now)
        # Under the data clock the ticks before `now` count as issued, so a straggler must not reach them.
        straggler = self._clock and sample.time is not None and sample.time < now and sample.tag in self._inputs
        if straggler and now == self._resumed_at and sample.kind == "live":
            self._resumed_at = None
            log.warning(
                "inputs are stamped %s, but the stored run reached %s, and forecasts go on only from there. "
                "To play a record again, stop tagcast and move %s away",
                format_time(sample.time or 0), format_time(now - 1), self.plant.state_dir,
            )  # fmt: skip
        for station in self._routes.get(sample.tag, ()):
            if straggler:
                self._tick(station, now)
            if sample.tag in self.labs and sample.tag not in station.config.lab_tags:
                station.sensor.add(sample._replace(time=now), now)  # as an input, a lab counts from its arrival
                continue
            for result in station.sensor.add(sample, now):
                self._received.append((station, result))

    def _read_text(self, sample: Sample, text: str) -> Sample:
        if sample.tag in self._texts and len(text) <= MAX_LABEL:
            return sample._replace(value=text.encode(errors="replace").decode())
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            self._count("text in a numeric tag", sample.tag)
        return sample._replace(value=number if math.isfinite(number) else math.nan)

    def _tick(self, station: Station, now: int) -> float:
        """Gives the time at which the station is next due."""
        config, sensor = station.config, station.sensor
        wait = 1 if self._clock else config.wait
        if self._clock and not station.ready:
            station.warm()
        if not station.ready:
            station.issue_from = now - wait
            return now
        self._received += [(station, sensor.expect(result)) for result in sensor.intake.settled(now)]
        if (due := station.due()) > now - wait:
            return due + wait
        if self._received:
            self._save()  # so that they outlive a failure of the sensor
        if self._clock:
            issue_from = now if sensor.now == NEVER else now - _CATCH_UP * config.every if config.every else NEVER
        else:
            now = self._wall()
            issue_from = now - sensor.valid_for  # anything older would arrive already out of date
            sensor.doubt = self._doubt(station, now)
            self._mind_lateness(station, now - wait, issue_from)
        if messages := station.advance(now - wait, issue_from):
            self._publish(messages)
        self._dirty.add(station)
        return station.due() + wait

    def _mind_lateness(self, station: Station, until: int, issue_from: int) -> None:
        if not (every := station.config.every) or station.sensor.now == NEVER or station.failure:
            return
        first = (max(station.sensor.now, station.issue_from - 1) // every + 1) * every
        if first <= until:
            self.behind = until - first
        if first < issue_from:
            missed = (issue_from - first - 1) // every + 1
            self.counts["ticks missed"] += missed
            log.warning("%s: behind by %s; %d ticks left out", station.name, format_duration(until - first), missed)

    def _doubt(self, station: Station, now: int) -> str:
        for name in sorted(self._sources[station.name] & self.health.keys()):
            if abs(now - max(self.health[name].swamped_at, self._swamped_at)) < _SWAMPED_FOR:
                return f"tagcast is behind on {name}, and values may be late or lost"
            if abs(skew := self.health[name].skew or 0) > max(SKEW, station.config.every or 0):
                return f"the clock of {name} is {format_duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}"
        return ""

    def _mind_the_wall_clock(self) -> None:
        """After a small step back, ticks just wait. After a large one they would wait too long."""
        before, self._last_wall = self._last_wall, self._wall()
        if not self._clock and self._last_wall < before - MINUTE:
            log.warning("the machine's clock went back by %s", format_duration(before - self._last_wall))
            self._save()
            self.load()

    def _save(self) -> None:
        """A lab result is logged as received only once it is on disk."""
        if stations := {*self._dirty, *(station for station, _ in self._received)}:
            with self._store.transaction():
                for station in stations:
                    station.save()
        for station, result in self._received:
            log.info("%s: lab result %g received, sampled %s", station.name, result.value, format_time(result.sampled))
        self._dirty, self._received = set(), []

    def _count(self, what: str, tag: str) -> None:
        self.counts[what] += 1
        if (what, tag) not in self._named:
            self._named.add((what, tag))
            log.warning("%s: %s; from here on this is only counted", tag, what)
