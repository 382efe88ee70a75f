"""The live connection. It owns its reconnect loop, as asyncua's loses tags and keeps old namespace indexes."""

import asyncio
import math
import time
from collections.abc import Sequence

from asyncua.ua.uaerrors import UaError

from tagcast.adapters.base import Health, Outlet, Wiring
from tagcast.adapters.opcua.dialer import Dialer
from tagcast.adapters.opcua.explain import Fault, explain, explain_status
from tagcast.adapters.opcua.feed import Feed
from tagcast.adapters.opcua.inputs import Subscriber
from tagcast.adapters.opcua.mailbox import Indication
from tagcast.adapters.opcua.nodes import find_targets
from tagcast.adapters.opcua.outputs import Heartbeat, Writer, note_write
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import code_of, decode, encode
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.events import Advice, Forecast
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState
from tagcast.times import SECOND
from tagcast.wording import describe

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0  # seconds from the start of one attempt to the next
_PROBE = 1.0


class OpcUaClient:
    """A `WritableConnection` to one OPC UA server. Call its methods from the event loop that runs it."""

    def __init__(self, config: OpcUaConnection, wiring: Wiring) -> None:
        self.health = Health()
        self._config = config
        self._wiring = wiring
        self._dialer = Dialer(config, wiring.state_dir)
        by_node: dict[str, list[str]] = {}
        for name, tag in wiring.tags.items():
            if tag.node:
                by_node.setdefault(tag.node, []).append(name)
        self._feeds = [
            Feed(node, tags, not wiring.stamped.isdisjoint(tags), wiring.data_clock, self.health)
            for node, tags in by_node.items()
        ]
        if wiring.stopped_at is not None:
            for feed in self._feeds:
                feed.lost_at = wiring.stopped_at - 2 * max(wiring.lateness.get(tag, 0) for tag in feed.tags)
        period = config.heartbeat_every / SECOND
        self._heartbeat = (
            Heartbeat(config.heartbeat, period, self.health) if config.heartbeat and not wiring.checking else None
        )
        self._session: Session | None = None
        self._writer: Writer | None = None
        self._was_up = False

    async def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                async with self._dialer.session() as session:
                    await self._serve(session)
            except Exception as error:
                self.health.state = self._down(error)
            task = asyncio.current_task()
            if task and task.cancelling():  # the cancellation met a failure on its way out
                raise asyncio.CancelledError
            spent = time.monotonic() - began
            pause = _FIRST_PAUSE if spent > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(max(_FIRST_PAUSE, pause - spent))

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        if isinstance(message, Forecast) and message.horizon != outlet.output.horizon:
            return
        if isinstance(message, Advice) and outlet.advised_tag not in (None, message.tag):
            return
        if self._writer is None:
            self.health.counts["dropped"] += 1
        else:
            self._writer.post(outlet, message)

    def show(self, outlet: Outlet, number: float, valid_for: int) -> None:
        if self._writer is None:
            self.health.counts["dropped"] += 1
        else:
            self._writer.post(outlet, Indication(float(number), valid_for))

    async def read(self, tags: Sequence[str]) -> dict[str, float]:
        """These input tags as the server has them now. NaN for one that is bad, or no number."""
        try:
            if (session := self._session) is None:
                raise Fault(self.health.detail)
            values = map(
                decode, await session.read([session.resolve(self._wiring.tags[tag].node or "") for tag in tags])
            )
        except (OSError, UaError) as error:
            raise ConnectionError(f"cannot read {', '.join(tags)}: {explain(error, self._config.url)}") from None
        return {tag: value if isinstance(value, float) else math.nan for tag, value in zip(tags, values, strict=True)}

    async def move(self, tag: str, value: float) -> float:
        """Write to an input tag's own node, and return what the node then holds."""
        address = self._wiring.tags[tag].node or ""
        try:
            if (session := self._session) is None:
                raise Fault(self.health.detail)
            target = (await find_targets(session, [address]))[address]
            if isinstance(target, str):
                raise Fault(target)
            (code,) = await session.write([(target.node, encode(value, target.kind))])
            if not note_write(self.health, address, code):
                raise Fault(describe(self.health.problems[address]))
            (data,) = await session.read([target.node])
            if not isinstance(held := decode(data), float):
                raise Fault(f"it cannot be read back: {explain_status(code_of(data.StatusCode))}")
        except ValueError as error:
            raise ConnectionError(f"cannot move {tag}: {error}") from None
        except (OSError, UaError) as error:
            raise ConnectionError(f"cannot move {tag}: {explain(error, self._config.url)}") from None
        return held

    async def _serve(self, session: Session) -> None:
        writer = Writer(session, self._wiring, self.health)
        subscriber = Subscriber(session, self._config, self._wiring, self._feeds, self.health)
        # Not a TaskGroup: the writer has to outlive a cancellation, to mark the outputs.
        tasks: list[asyncio.Task[None]] = []
        try:
            # Outputs come first: under the data clock the very first value may bring a forecast.
            await writer.start()
            self._writer = writer
            tasks.append(asyncio.create_task(writer.run()))
            await subscriber.start()
            self._came_up(session, subscriber)
            jobs = [session.raise_on_failure(), self._watch(session, subscriber)]
            jobs += [subscriber.retry_missing(), subscriber.fill_gaps()]
            jobs += [self._heartbeat.run(session)] if self._heartbeat else []
            tasks += map(asyncio.create_task, jobs)
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION))[0]:
                ended.result()
        except asyncio.CancelledError:
            self._went_down(Reason(LinkState.STOPPED), subscriber)
            for task in tasks[1:]:
                task.cancel()
            if tasks:
                writer.stop()
                await asyncio.wait(tasks[:1], timeout=2 * session.timeout)
            raise
        except Exception as error:
            self._went_down(self._down(error), subscriber)
            for feed in self._feeds:
                for sample in feed.lose(session.now()):
                    self._wiring.deliver(sample)
            raise
        finally:
            self.health.counts["dropped"] += writer.waiting()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _came_up(self, session: Session, subscriber: Subscriber) -> None:
        self.health.counts["reconnects"] += self._was_up
        self._session, self._was_up = session, True
        slow = subscriber.granted > self._wiring.interval
        self.health.state = (
            Reason(LinkState.SLOW, numbers=(subscriber.granted,)) if slow else Reason(LinkState.CONNECTED)
        )
        self.health.skew = None if self._wiring.data_clock else session.skew

    def _down(self, error: Exception) -> Reason:
        return Reason(LinkState.DOWN, detail=explain(error, self._config.url))

    def _went_down(self, state: Reason, subscriber: Subscriber) -> None:
        self._session = self._writer = None
        self.health.state = state
        subscriber.close()

    async def _watch(self, session: Session, subscriber: Subscriber) -> None:
        while True:
            await asyncio.sleep(_PROBE)
            await session.refresh()
            subscriber.check_alive()
            self.health.skew = None if self._wiring.data_clock else session.skew
