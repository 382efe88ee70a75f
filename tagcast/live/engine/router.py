"""Takes samples from the connections' threads, and hands each to the sensors that read its tag."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from tagcast.config import Plant
from tagcast.events import Sample

log = logging.getLogger("tagcast")

MAX_QUEUED = 500_000  # samples. Past it inputs are dropped, and past twice as many, labs too.
MAX_LABEL = 200  # characters

Tap = deque[tuple[Sample, int]]  # samples, each with its arrival
Callback = Callable[[], None]


class Router:
    """Knows which sensors read which tags. `deliver` and `when_stored` are for any thread."""

    def __init__(self, plant: Plant, counts: Counter[str], wall: Callable[[], int]) -> None:
        self.latest: dict[str, tuple[Sample, int]] = {}  # each tag's newest sample, and when it arrived
        self.swamped_at = 0  # the wall time at which a sample was last dropped
        self._receipts: list[Callback] = []  # to be called once all that has been drained is on disk
        self.wake = threading.Event()  # set when the engine should not wait for its next poll
        self._counts, self._wall = counts, wall
        self._inbox: deque[tuple[Sample, int] | Callback] = deque()
        self._taps: dict[str, list[Tap]] = {}
        self._named: set[str] = set()
        self._renamed: dict[str, str] = {}
        self.labs: set[str] = set()
        self.inputs: set[str] = set()
        self.reroute(plant, {}, ())

    def reroute(self, plant: Plant, renamed: Mapping[str, str], outdated: Collection[str]) -> None:
        """Takes a changed config. `outdated` are the tags, by their former names, whose newest values are void."""
        self._readers: dict[str, list[str]] = {}
        for name, config in plant.sensors.items():
            for tag in {*plant.process_tags(name), *config.lab_tags}:
                self._readers.setdefault(tag, []).append(name)
        configs = plant.sensors.values()
        labs = {tag for config in configs for tag in config.lab_tags}
        for shared, tags in ((self.labs, labs), (self.inputs, self._readers.keys() - labs)):
            shared.update(tags)
            shared.intersection_update(tags)
        self._texts = {tag for config in configs for tag in (*config.label_tags, config.lab_time)}
        wired = {*self._readers, *(tag for name in plant.sensors for tag in plant.watched_tags(name))}
        before = {tag: entry for tag, entry in self.latest.items() if tag not in outdated}
        latest = {tag: entry for tag, entry in before.items() if tag in wired}
        for old in renamed.keys() & before.keys():
            sample, arrived = before[old]
            latest[renamed[old]] = sample._replace(tag=renamed[old]), arrived
        self.latest = latest
        # A connection learns of a new name a moment later than this does.
        self._renamed = {old: new for old, new in renamed.items() if old not in wired}

    def deliver(self, sample: Sample) -> None:
        if len(self._inbox) < MAX_QUEUED or (sample.tag in self.labs and len(self._inbox) < 2 * MAX_QUEUED):
            self._inbox.append((sample, self._wall()))
        else:
            self._counts["samples dropped"] += 1
            self.swamped_at = self._wall()

    def when_stored(self, callback: Callback) -> None:
        """Has the engine call back, once every lab result delivered so far is on disk."""
        self._inbox.append(callback)
        self.wake.set()

    def drain(self) -> Iterator[tuple[Sample, int]]:
        """What has been delivered so far, each with the wall time of its delivery."""
        for _ in range(len(self._inbox)):
            entry = self._inbox.popleft()
            if not isinstance(entry, tuple):
                self._receipts.append(entry)
                continue
            sample, received = entry
            if sample.tag in self._renamed:
                sample = sample._replace(tag=self._renamed[sample.tag])
            if isinstance(sample.value, str):
                sample = self._read_text(sample, sample.value)
            yield sample, received

    def acknowledge(self) -> None:
        """Tells the connections that all that has been drained is on disk."""
        receipts, self._receipts = self._receipts, []
        for receipt in receipts:
            receipt()

    def route(self, sample: Sample, now: int) -> Iterable[str]:
        """Notes a sample's arrival, and names the sensors that are to get it."""
        if sample.is_current:
            self.latest[sample.tag] = (sample, now)
            for queue in self._taps.get(sample.tag, ()):
                queue.append((sample, now))
        return self._readers.get(sample.tag, ())

    def current_values(self, tags: Iterable[str], now: int) -> list[Sample]:
        """The tags' present values, for a sensor that has started again while its subscriptions went on."""
        newest = (self.latest[tag][0] for tag in tags if tag in self.latest)
        return [each._replace(time=each.time and min(each.time, now), kind="initial") for each in newest]

    def tap(self, queues: Iterable[tuple[str, Tap]]) -> None:
        """Each queue gets every sample of its tag, from its current value on. `latest` can miss a brief one."""
        for tag, queue in queues:
            self._taps.setdefault(tag, []).append(queue)
            if tag in self.latest:
                queue.append(self.latest[tag])

    def untap(self, queue: Tap) -> None:
        """For any thread."""
        for tag, queues in list(self._taps.items()):
            self._taps[tag] = [each for each in queues if each is not queue]

    def _read_text(self, sample: Sample, text: str) -> Sample:
        if sample.tag in self._texts and len(text) <= MAX_LABEL:
            return sample._replace(value=text.encode(errors="replace").decode())
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if math.isfinite(number):
            return sample._replace(value=number)
        self._counts["text in a numeric tag"] += 1
        if sample.tag not in self._named:
            self._named.add(sample.tag)
            log.warning("%s: text in a numeric tag; from here on this is only counted", sample.tag)
        return sample._replace(value=math.nan)
