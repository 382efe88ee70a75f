"""The subscription of one session."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from tagcast.adapters.base import Health, Wiring
from tagcast.adapters.opcua.explain import Fault, explain_status
from tagcast.adapters.opcua.feed import Feed
from tagcast.adapters.opcua.history import windows
from tagcast.adapters.opcua.outputs import RETRY
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import NOT_GOOD, code_of
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.events import Sample
from tagcast.times import SECOND

DEEP_QUEUE = 100_000  # servers cut this down to their own limit
_DATA_CLOCK_INTERVAL = 50
_KEEP_ALIVE = 2 * SECOND
_MOST_HELD = 200_000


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
    for tag, stamp, *_ in samples:
        late = lateness[tag] + 0.5 if tag in lateness else 0
        keys.append(latest.get(tag, 0) if stamp is None else stamp + late)
        latest[tag] = max(keys[-1], latest.get(tag, 0))
    return [samples[place] for place in sorted(range(len(samples)), key=keys.__getitem__)]


class Subscriber:
    """Takes whole publish responses from asyncua, whose own subscriptions hand over single values, unsorted."""

    def __init__(
        self, session: Session, config: OpcUaConnection, wiring: Wiring, feeds: Sequence[Feed], health: Health
    ) -> None:
        self._session = session
        self._config = config
        self._wiring = wiring
        self._feeds = feeds  # a feed's place here is its client handle
        self._health = health
        self._services = session.client.uaclient
        self.interval = max(1, min(wiring.interval, _DATA_CLOCK_INTERVAL if wiring.data_clock else SECOND))
        self.granted = 0.0  # the publishing interval that the server chose
        self._subscription = ua.UInt32(0)
        self._items: dict[int, ua.UInt32] = {}  # the server's id for each handle
        self._missing: set[int] = set()
        self._held: list[Sample] = []
        self._closed = False
        self._sequence: int | None = None
        self._heard = time.monotonic()
        self._patience = float("inf")

    async def start(self) -> None:
        if not self._feeds:
            return
        keep_alive = max(1, _KEEP_ALIVE // self.interval)
        wanted = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=self.interval,
            RequestedMaxKeepAliveCount=keep_alive,
            RequestedLifetimeCount=30 * keep_alive,
            MaxNotificationsPerPublish=0,
            PublishingEnabled=True,
        )
        granted = await self._services.create_subscription(wanted, self._on_publish)
        self._subscription, self.granted = granted.SubscriptionId, granted.RevisedPublishingInterval
        self._patience = 2 * self.granted * max(1, granted.RevisedMaxKeepAliveCount) / SECOND + self._session.timeout
        self._heard = time.monotonic()
        await self._subscribe_missing()

    def check_alive(self) -> None:
        """Silence means unchanged only while the keep-alives come."""
        if time.monotonic() - self._heard > self._patience:
            raise Fault("the server answers, but has stopped sending values; subscribing again")

    async def retry_missing(self) -> None:
        while True:
            await asyncio.sleep(RETRY)
            gone = [handle for handle in self._items if self._feeds[handle].gone]
            await self._session.batched("monitor", self._delete, [self._items.pop(handle) for handle in gone])
            for handle in gone:
                self._feeds[handle].lose(self._session.now())
            await self._subscribe_missing()

    async def fill_gaps(self) -> None:
        """Runs beside the subscription, so that a slow history never holds up current values."""
        timeouts = 0
        while True:
            await asyncio.sleep(0.25)
            for feed in self._feeds:
                if (gap := feed.gap) is None:
                    continue
                try:
                    async for points in windows(self._session, self._session.resolve(feed.address), *gap):
                        samples = feed.recall(points)
                        self._health.counts["backfilled"] += len(samples)
                        self._deliver(samples)
                except Fault:
                    self._health.counts["gaps_unfilled"] += 1
                except TimeoutError:
                    timeouts += 1  # the link may be down, and then the gap waits for the next session
                    if timeouts < 3:
                        continue
                    self._health.counts["gaps_unfilled"] += 1
                if feed.gap is gap:
                    feed.gap = None

    def close(self) -> None:
        """Nothing is delivered after this, so no straggler can follow the news that the link is lost."""
        self._closed = True
        self._flush()

    def _flush(self) -> None:
        samples, self._held = self._held, []
        self._deliver(in_time_order(samples, self._wiring.lateness))

    def _deliver(self, samples: list[Sample]) -> None:
        deliver = self._wiring.deliver
        for sample in samples:
            deliver(sample)

    def _on_publish(self, result: ua.PublishResult) -> None:
        try:
            if not self._closed:
                self._take(result)
        except Exception as error:
            self._closed = True
            self._session.fail(error)

    def _take(self, result: ua.PublishResult) -> None:
        self._heard = time.monotonic()
        message, now = result.NotificationMessage, self._session.now()
        notices = message.NotificationData or []
        for notice in notices:
            if isinstance(notice, ua.StatusChangeNotification):
                raise Fault(f"the subscription has ended ({notice.Status.name}); connecting again")
        if notices:
            # A missed change would otherwise leave an old value standing as current.
            if self._sequence is not None and message.SequenceNumber > self._sequence + 1:
                raise Fault("a delivery from the server went missing; subscribing again")
            self._sequence = message.SequenceNumber
        feeds, held = self._feeds, self._held
        for notice in notices:
            if isinstance(notice, ua.DataChangeNotification):
                self._health.counts["received"] += len(notice.MonitoredItems or [])
                for item in notice.MonitoredItems or []:
                    feeds[item.ClientHandle].take(item.Value, now, held)
        # A server splits a long delivery by node, so only the whole of it can be put in time order.
        if not (result.MoreNotifications and self._wiring.data_clock and len(held) < _MOST_HELD):
            self._flush()

    async def _subscribe_missing(self) -> None:
        nodes: dict[int, ua.NodeId] = {}
        for handle, feed in enumerate(self._feeds):
            if handle not in self._items:
                try:
                    nodes[handle] = self._session.resolve(feed.address)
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
        self._feeds[handle].unreadable(problem)
        if handle not in self._missing:
            self._missing.add(handle)
            self._deliver(self._feeds[handle].lose(self._session.now()))

    def _wants_every_stamp(self, handle: int) -> bool:
        return self._wiring.data_clock or self._feeds[handle].stamped

    async def _monitor(self, nodes: dict[int, ua.NodeId], by_stamp: bool) -> dict[int, int]:
        """Returns the status code of each handle that was refused."""
        requests = [self._request(handle, node, by_stamp) for handle, node in nodes.items()]
        refused = {}
        for handle, result in zip(nodes, await self._session.batched("monitor", self._create, requests), strict=True):
            if (code := code_of(result.StatusCode)) & NOT_GOOD:
                refused[handle] = code
            else:
                self._items[handle] = result.MonitoredItemId
                self._missing.discard(handle)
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

    async def _create(self, batch: list[ua.MonitoredItemCreateRequest]) -> list[ua.MonitoredItemCreateResult]:
        # The server's own stamp stands in for a missing source stamp, but is not data time.
        stamps = ua.TimestampsToReturn.Source if self._wiring.data_clock else ua.TimestampsToReturn.Both
        return await self._services.create_monitored_items(
            ua.CreateMonitoredItemsParameters(self._subscription, stamps, batch)
        )

    async def _delete(self, batch: list[ua.UInt32]) -> list[ua.StatusCode]:
        return await self._services.delete_monitored_items(ua.DeleteMonitoredItemsParameters(self._subscription, batch))
