"""The subscriptions of one session: as many as the server's limit on the items in each makes necessary."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import BadTooManyMonitoredItems, BadTooManySubscriptions

from tagcast.adapters.opcua.explain import Fault
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import NOT_GOOD, code_of
from tagcast.times import SECOND

_KEEP_ALIVE = 2 * SECOND
_LIFETIME = 30  # keep-alives that we may miss before the server ends the subscription
_FULL = StatusCodes.BadTooManyMonitoredItems

Requests = Mapping[int, ua.MonitoredItemCreateRequest]  # by client handle


@dataclass
class _Subscription:
    """One on the server. Its times are by the monotonic clock, in seconds."""

    id: ua.UInt32
    items: dict[int, ua.UInt32] = field(default_factory=dict)  # the server's id for each handle
    sequence: int | None = None  # of the last delivery
    heard: float = field(default_factory=time.monotonic)
    patience: float = 0
    backlog_since: float | None = None  # since when the server has had more for us than it could send

    def check(self, result: ua.PublishResult) -> None:
        """Takes note of a delivery. Raises Fault if the subscription can no longer be trusted."""
        self.heard = time.monotonic()
        self.backlog_since = (self.backlog_since or self.heard) if result.MoreNotifications else None
        message = result.NotificationMessage
        for notice in message.NotificationData or []:
            if isinstance(notice, ua.StatusChangeNotification):
                raise Fault(f"the subscription has ended ({notice.Status.name}); connecting again")
        if message.NotificationData:
            # A missed change would otherwise let an old value pass for current.
            if self.sequence is not None and message.SequenceNumber > self.sequence + 1:
                raise Fault("a delivery from the server went missing; subscribing again")
            self.sequence = message.SequenceNumber


class Subscriptions:
    """Spreads monitored items over subscriptions. `on_publish` gets each whole response, and passes it to `check`."""

    def __init__(
        self,
        session: Session,
        interval: int,
        stamps: ua.TimestampsToReturn,
        on_publish: Callable[[ua.PublishResult], None],
    ) -> None:
        self.granted = 0.0  # the publishing interval that the server chose
        self._session, self._services = session, session.client.uaclient
        self._interval, self._stamps, self._on_publish = interval, stamps, on_publish
        self._by_id: dict[int, _Subscription] = {}
        self._capacity: int | None = None  # the most items that a full subscription has held

    @property
    def handles(self) -> set[int]:
        """Of the items that are monitored."""
        return {handle for each in self._by_id.values() for handle in each.items}

    def backlog(self) -> float:
        """For how many seconds the server has been unable to hand over all that it has."""
        now = time.monotonic()
        return max((now - each.backlog_since for each in self._by_id.values() if each.backlog_since), default=0)

    def check(self, result: ua.PublishResult) -> None:
        """Raises Fault for a response that shows that values were lost."""
        self._by_id[result.SubscriptionId].check(result)

    def check_alive(self) -> None:
        """Silence means unchanged only while the keep-alives come."""
        if any(time.monotonic() - each.heard > each.patience for each in self._by_id.values()):
            raise Fault("the server answers, but has stopped sending values; subscribing again")

    async def set_interval(self, interval: int) -> None:
        if interval == self._interval:
            return
        self._interval = interval
        for each in self._by_id.values():
            wanted = ua.ModifySubscriptionParameters(each.id, **self._pace())
            self._note_pace(each, await self._services.update_subscription(wanted))

    async def add(self, requests: Requests) -> dict[int, int]:
        """Gives the status code of each handle that was refused. Where room runs out, the first ones get it."""
        waiting, refused = dict(requests), dict[int, int]()
        unvisited = list(self._by_id.values())
        while waiting:
            subscription = unvisited.pop(0) if unvisited else await self._open_another()
            if subscription is None:
                break
            room = None if self._capacity is None else max(self._capacity - len(subscription.items), 0)
            codes = await self._add_to(subscription, dict(islice(waiting.items(), room)))
            if _FULL in codes.values() and subscription.items:
                self._capacity = max(self._capacity or 0, len(subscription.items))
            for handle, code in codes.items():
                if code != _FULL:
                    del waiting[handle]
                    if code & NOT_GOOD:
                        refused[handle] = code
            if waiting and not subscription.items and _FULL not in codes.values():
                unvisited.insert(0, subscription)  # all that it was offered was faulty, so it still has room
        return refused | dict.fromkeys(waiting, _FULL)

    async def remove(self, handles: Collection[int]) -> None:
        for each in self._by_id.values():
            items = [each.items.pop(handle) for handle in handles if handle in each.items]
            await self._session.batched("monitor", partial(self._delete_items, each), items)

    async def _open_another(self) -> _Subscription | None:
        """None if the server allows no more, or if its limit is on all subscriptions together."""
        if any(not each.items for each in self._by_id.values()):
            return None
        wanted = ua.CreateSubscriptionParameters(PublishingEnabled=True, **self._pace())
        try:
            granted = await self._services.create_subscription(wanted, self._on_publish)
        except BadTooManySubscriptions:
            if not self._by_id:
                raise
            return None
        subscription = self._by_id[granted.SubscriptionId] = _Subscription(granted.SubscriptionId)
        self._note_pace(subscription, granted)
        return subscription

    def _pace(self) -> dict[str, Any]:
        keep_alive = max(1, _KEEP_ALIVE // self._interval)
        return {
            "RequestedPublishingInterval": self._interval,
            "RequestedMaxKeepAliveCount": keep_alive,
            "RequestedLifetimeCount": _LIFETIME * keep_alive,
            "MaxNotificationsPerPublish": 0,
        }

    def _note_pace(
        self, subscription: _Subscription, granted: ua.CreateSubscriptionResult | ua.ModifySubscriptionResult
    ) -> None:
        self.granted = granted.RevisedPublishingInterval
        keep_alive = self.granted * max(1, granted.RevisedMaxKeepAliveCount) / SECOND
        subscription.patience = 2 * keep_alive + self._session.timeout
        subscription.heard = time.monotonic()

    async def _add_to(self, subscription: _Subscription, requests: Requests) -> dict[int, int]:
        """Gives the status code of each handle."""
        create = partial(self._create_items, subscription)
        results = await self._session.batched("monitor", create, list(requests.values()))
        codes = {}
        for handle, result in zip(requests, results, strict=True):
            codes[handle] = code_of(result.StatusCode)
            if not codes[handle] & NOT_GOOD:
                subscription.items[handle] = result.MonitoredItemId
        return codes

    async def _create_items(
        self, subscription: _Subscription, batch: list[ua.MonitoredItemCreateRequest]
    ) -> list[ua.MonitoredItemCreateResult]:
        try:
            wanted = ua.CreateMonitoredItemsParameters(subscription.id, self._stamps, batch)
            return await self._services.create_monitored_items(wanted)
        except BadTooManyMonitoredItems:  # some servers refuse the whole call, though a part would fit
            if len(batch) > 1:
                half = len(batch) // 2
                first = await self._create_items(subscription, batch[:half])
                return first + await self._create_items(subscription, batch[half:])
            return [ua.MonitoredItemCreateResult(ua.StatusCode(ua.UInt32(_FULL)))]

    async def _delete_items(self, subscription: _Subscription, batch: list[ua.UInt32]) -> list[ua.StatusCode]:
        return await self._services.delete_monitored_items(ua.DeleteMonitoredItemsParameters(subscription.id, batch))
