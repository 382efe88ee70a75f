"""The input nodes of one session."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from tagcast.adapters.base import Health, Wiring
from tagcast.adapters.opcua.explain import Fault, explain_status
from tagcast.adapters.opcua.gaps import GapReader
from tagcast.adapters.opcua.monitored import MonitoredNode
from tagcast.adapters.opcua.outputs import RETRY
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.subscriptions import Subscriptions
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.events import Sample
from tagcast.times import SECOND

DEEP_QUEUE = 100_000  # servers cut this down to their own limit
_DATA_CLOCK_INTERVAL = 50  # ms; a sped-up server may wait for each delivery
_MOST_HELD = 200_000  # samples that wait to be put in time order
_GAP_POLL = 0.25  # seconds


def in_time_order(samples: list[Sample], lateness: Mapping[str, int]) -> list[Sample]:
    """By source time. A sample with no stamp stays behind its tag's earlier ones, and before its later ones.

    A lab result is stamped with its sample time, so it goes where it was due: after the inputs of that moment.

    >>> [one.value for one in in_time_order([Sample("a", 5, 1), Sample("a", None, 2), Sample("b", 3, 3)], {})]
    [3, 1, 2]
    >>> [one.tag for one in in_time_order([Sample("lab", 1, 0), Sample("a", 5, 0), Sample("a", 6, 0)], {"lab": 4})]
    ['a', 'lab', 'a']
    """
    latest: dict[str, float] = {}
    keys = []
    for sample in samples:
        tag, stamp = sample.tag, sample.time
        late = lateness[tag] + 0.5 if tag in lateness else 0
        if sample.reported is not None:
            stamp, late = sample.reported, 0.5
        keys.append(latest.get(tag, 0) if stamp is None else stamp + late)
        latest[tag] = max(keys[-1], latest.get(tag, 0))
    return [samples[place] for place in sorted(range(len(samples)), key=keys.__getitem__)]


class Subscriber:
    """Subscribes to the nodes, and delivers their values in time order.

    It takes whole publish responses from asyncua, whose own subscriptions hand over single values, unsorted.
    """

    def __init__(
        self, session: Session, config: OpcUaConnection, wiring: Wiring, nodes: Sequence[MonitoredNode], health: Health
    ) -> None:
        self._session = session
        self._config = config
        self._wiring = wiring
        self._nodes = list(nodes)  # a node's place here is its client handle
        self._health = health
        self._rewired = asyncio.Event()
        # The server's own stamp replaces a missing source stamp, but is not data time.
        stamps = ua.TimestampsToReturn.Source if wiring.data_clock else ua.TimestampsToReturn.Both
        self.subscriptions = Subscriptions(session, self.interval, stamps, self._on_publish)
        self._missing: set[int] = set()
        self._held: list[Sample] = []
        self._closed = False
        self._gaps = GapReader(session, wiring, nodes, health)
        # The present values would carry the data clock past the gap, so they wait until its history is read.
        self._catching_up = wiring.data_clock and self.now() is not None

    @property
    def interval(self) -> int:
        return max(1, min(self._wiring.interval, _DATA_CLOCK_INTERVAL if self._wiring.data_clock else SECOND))

    def now(self) -> int | None:
        """The time of the data: the server's or, under the data clock, the newest input's."""
        if not self._wiring.data_clock:
            return self._session.now()
        stamps = (node.time for node in self._nodes if node.time is not None and not node.stamped)
        return max(stamps, default=self._wiring.stopped_at)

    async def start(self) -> None:
        await self._subscribe_missing()

    def rewire(self, wiring: Wiring, nodes: Sequence[MonitoredNode]) -> None:
        """`retry_missing` then tells the server. Nodes that are gone keep their handles, and have no tags."""
        known = set(self._nodes)
        self._nodes += [node for node in nodes if node not in known]
        self._wiring, self._gaps = wiring, GapReader(self._session, wiring, nodes, self._health)
        self._missing.clear()
        self._rewired.set()

    async def retry_missing(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY):
                    await self._rewired.wait()
            self._rewired.clear()
            await self.subscriptions.set_interval(self.interval)
            gone = [each for each in self.subscriptions.handles if self._nodes[each].gone or self._nodes[each].outdated]
            await self.subscriptions.remove(gone)
            for handle in gone:
                self._nodes[handle].lose(self.now())
            await self._subscribe_missing()

    def release_repeats(self) -> None:
        """Call regularly. Delivers the equal lab results that were held back in case they were polls."""
        now = self._session.now()
        self._deliver([sample for node in self._nodes if node.stamped for sample in node.release_repeats(now)])

    async def fill_gaps(self, filled: Callable[[], None]) -> None:
        """Runs beside the subscription, so that a slow history never holds up current values.

        `filled` is called once, when all that was missed before this session has been delivered.
        """
        deadline = time.monotonic() + self._session.timeout
        while any(node.fresh for node in self._monitored()) and time.monotonic() < deadline:
            await asyncio.sleep(self.interval / SECOND)
        if self._catching_up:
            missed = await self._gaps.replay()
            self._held[:0], self._catching_up = missed, False
            self._flush()
        done = False
        while True:
            await self._gaps.fill(self._deliver)
            if not done and not any(node.fresh or node.gap for node in self._monitored()):
                done = True
                filled()
            await asyncio.sleep(_GAP_POLL)

    def close(self) -> None:
        """Nothing is delivered after this, so no straggler can follow the news that the link is lost."""
        if not self._catching_up:  # else the next session reads these from the history, with the rest of the gap
            self._flush()
        self._closed = True

    def _monitored(self) -> list[MonitoredNode]:
        return [self._nodes[handle] for handle in self.subscriptions.handles]

    def _flush(self) -> None:
        samples, self._held = self._held, []
        self._deliver(in_time_order(samples, self._wiring.lateness))

    def _deliver(self, samples: list[Sample]) -> None:
        if self._closed:
            return
        deliver = self._wiring.deliver
        for sample in samples:
            deliver(sample)

    def _on_publish(self, result: ua.PublishResult) -> None:
        try:
            if not self._closed:
                self._take(result)
        except Exception as error:
            self.close()
            self._session.fail(error)

    def _take(self, result: ua.PublishResult) -> None:
        self.subscriptions.check(result)
        nodes, held, now = self._nodes, self._held, self._session.now()
        for notice in result.NotificationMessage.NotificationData or []:
            if isinstance(notice, ua.DataChangeNotification):
                self._health.counts["received"] += len(notice.MonitoredItems or [])
                for item in notice.MonitoredItems or []:
                    nodes[item.ClientHandle].take(item.Value, now, held)
        # A server splits a long delivery by node, so only the whole of it can be put in time order.
        incomplete = self._catching_up or (result.MoreNotifications and self._wiring.data_clock)
        if not incomplete or len(held) >= _MOST_HELD:
            self._flush()

    async def _subscribe_missing(self) -> None:
        nodes: dict[int, ua.NodeId] = {}
        monitored = self.subscriptions.handles
        # Labs come first, in case the server has no room for all: a missed result cannot be estimated.
        for handle, node in sorted(enumerate(self._nodes), key=lambda entry: not entry[1].stamped):
            if node.tags and handle not in monitored:
                node.outdated = False
                try:
                    nodes[handle] = self._session.resolve(node.address)
                except Fault as fault:
                    self._note_missing(handle, str(fault))
        refused = await self._monitor(nodes, by_stamp=True)
        plain = {handle: nodes[handle] for handle in refused if self._wants_every_stamp(handle)}
        for handle in plain:
            del refused[handle]
        refused |= await self._monitor(plain, by_stamp=False)
        for handle, code in refused.items():
            self._note_missing(handle, explain_status(code))

    def _note_missing(self, handle: int, problem: str) -> None:
        self._nodes[handle].unreadable(problem)
        if handle not in self._missing:
            self._missing.add(handle)
            self._deliver(self._nodes[handle].lose(self.now()))

    def _wants_every_stamp(self, handle: int) -> bool:
        return self._wiring.data_clock or self._nodes[handle].stamped

    async def _monitor(self, nodes: dict[int, ua.NodeId], by_stamp: bool) -> dict[int, int]:
        """Returns the status code of each handle that was refused."""
        requests = {handle: self._request(handle, node, by_stamp) for handle, node in nodes.items()}
        refused = await self.subscriptions.add(requests)
        for handle in nodes.keys() - refused.keys():
            self._missing.discard(handle)
            self._session.confirm(self._nodes[handle].address)
        return refused

    def _request(self, handle: int, node: ua.NodeId, by_stamp: bool) -> ua.MonitoredItemCreateRequest:
        deep = self._wants_every_stamp(handle)
        wanted = ua.MonitoringParameters(
            ClientHandle=handle,
            SamplingInterval=0 if deep else min(self._config.sampling, self.interval),
            QueueSize=DEEP_QUEUE if deep else self._config.queue_size,
            DiscardOldest=True,
        )
        if deep and by_stamp:
            wanted.Filter = ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp)
        item = ua.ReadValueId(NodeId=node, AttributeId=AttributeIds.Value)
        return ua.MonitoredItemCreateRequest(item, ua.MonitoringMode.Reporting, wanted)
