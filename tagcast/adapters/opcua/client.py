"""The live connection. It owns its reconnect loop, as asyncua's loses tags and keeps old namespace indexes."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from asyncua.ua.uaerrors import UaError

from tagcast.adapters.base import Health, LastLook, Outlet, Wiring, wall_time
from tagcast.adapters.opcua.dialer import Dialer
from tagcast.adapters.opcua.explain import Fault, explain, explain_status
from tagcast.adapters.opcua.inputs import Subscriber
from tagcast.adapters.opcua.monitored import MonitoredNode
from tagcast.adapters.opcua.nodes import find_targets
from tagcast.adapters.opcua.notes import GapNotes
from tagcast.adapters.opcua.outputs import Heartbeat, Writer, note_write
from tagcast.adapters.opcua.queues import Indication
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import code_of, decode, encode
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.events import Advice, Forecast
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState
from tagcast.times import SECOND
from tagcast.wording import describe

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0  # seconds from the start of one attempt to the next
_PROBE = 1.0  # seconds between proofs that the server is alive
_MOST_LAG = 2.0  # seconds; later values miss the tick that waits for them
_LAG_SHARE = 0.4  # of `timeout`, which allows more on a link that is known to be slow


class OpcUaClient:
    """A `WritableConnection` to one OPC UA server. Call its methods from the event loop that runs it."""

    def __init__(self, config: OpcUaConnection, wiring: Wiring) -> None:
        self.health = Health()
        self._config = config
        self._dialer = Dialer(config, wiring.state_dir)
        # Under the data clock time stands still in an outage, so the stored run's end says all.
        key = f"{config.url} {wiring.name} {wiring.instance}"
        self._gap = None if wiring.checking or wiring.data_clock else GapNotes(wiring.state_dir, key)
        self._lost_at = wiring.stopped_at
        if self._lost_at is not None and self._gap and self._gap.since is not None:
            self._lost_at = min(self._lost_at, self._gap.since)
        self._nodes: list[MonitoredNode] = []
        self._take_wiring(wiring, self._lost_at)
        period = config.heartbeat_every / SECOND
        self._heartbeat = (
            Heartbeat(config.heartbeat, period, self.health) if config.heartbeat and not wiring.checking else None
        )
        self._session: Session | None = None
        self._writer: Writer | None = None
        self._subscriber: Subscriber | None = None
        self._was_up = False

    async def run(self) -> None:
        if self._gap and self._lost_at is not None:
            self._gap.open(self._lost_at)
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

    def rewire(self, wiring: Wiring) -> None:
        before = self._wiring
        # New tags may be those of sensors taken over from another process, with a gap since that stopped.
        self._take_wiring(wiring, wiring.stopped_at if wiring.tenancy.store_id else None)
        dropped = {
            tag for tag, was in before.tags.items() if tag not in wiring.tags or wiring.tags[tag].node != was.node
        }
        dropped |= {node for outlet in before.outlets for node in outlet.output.nodes}
        for key in dropped - {node for outlet in wiring.outlets for node in outlet.output.nodes}:
            self.health.problems.pop(key, None)
        if self._writer:
            self._writer.rewire(self._wiring.outlets)
        if self._subscriber:
            self._subscriber.rewire(self._wiring, self._nodes)

    def _take_wiring(self, wiring: Wiring, lost_at: int | None) -> None:
        self._wiring = replace(wiring, outlets=()) if wiring.checking else wiring
        tags: dict[str, list[str]] = {}
        for name, tag in wiring.tags.items():
            tags.setdefault(tag.node or "", []).append(name)
        for node in self._nodes:
            node.assign(tags.pop(node.address, []), wiring)
        self._nodes = [node for node in self._nodes if node.tags]
        self._nodes += [MonitoredNode(address, names, wiring, self.health, lost_at) for address, names in tags.items()]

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
            session = self._open_session()
            nodes = [session.resolve(self._wiring.tags[tag].node or "") for tag in tags]
            values = [decode(data) for data in await session.read(nodes)]
        except (OSError, UaError) as error:
            raise Fault(f"cannot read {', '.join(tags)}: {explain(error, self._config.url)}") from None
        return {tag: value if isinstance(value, float) else math.nan for tag, value in zip(tags, values, strict=True)}

    def identify(self, tag: str) -> str:
        session = self._open_session()
        return f"{session.peer()} {session.address(session.resolve(self._wiring.tags[tag].node or ''))}"

    async def move(self, tag: str, value: float, last_look: LastLook | None = None) -> float | None:
        """Write to an input tag's own node, and return what the node then holds."""
        address = self._wiring.tags[tag].node or ""
        try:
            session = self._open_session()
            target = (await find_targets(session, [address]))[address]
            if isinstance(target, str):
                raise Fault(target)
            encoded = encode(value, target.kind)
            if last_look and not await last_look():
                return None
            (code,) = await session.write([(target.node, encoded)])
            if not note_write(self.health, address, code):
                raise Fault(describe(self.health.problems[address]))
            (data,) = await session.read([target.node])
            held = decode(data)
            if not isinstance(held, float):
                raise Fault(f"it cannot be read back: {explain_status(code_of(data.StatusCode))}")
        except ValueError as error:
            raise ConnectionError(f"cannot move {tag}: {error}") from None
        except (OSError, UaError) as error:
            raise ConnectionError(f"cannot move {tag}: {explain(error, self._config.url)}") from None
        return held

    def _open_session(self) -> Session:
        if self._session is None:
            raise Fault(self.health.detail)
        return self._session

    async def _serve(self, session: Session) -> None:
        session.may_write = self._wiring.tenancy.is_valid
        writer = self._writer = Writer(session, self._wiring, self.health)
        subscriber = self._subscriber = Subscriber(session, self._config, self._wiring, self._nodes, self.health)
        # Not a TaskGroup: the writer has to outlive a cancellation, to mark the outputs.
        tasks: list[asyncio.Task[None]] = []
        try:
            # Outputs come first: under the data clock the very first value may bring a forecast.
            await writer.start()
            tasks.append(asyncio.create_task(writer.run()))
            await subscriber.start()
            self._came_up(session, subscriber)
            jobs = [session.raise_on_failure(), self._watch(session, subscriber)]
            jobs += [subscriber.retry_missing(), subscriber.fill_gaps(self._gap_filled)]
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
            now = subscriber.now()
            if self._gap and now is not None and not all(node.fresh for node in self._nodes):
                self._gap.open(now)
            for node in self._nodes:
                for sample in node.lose(now):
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
        self._note_state(session, subscriber)

    def _note_state(self, session: Session, subscriber: Subscriber) -> None:
        if session.sources_failing:
            self.health.state = Reason(LinkState.SOURCES_FAILING)
        elif subscriber.subscriptions.granted > self._wiring.interval:
            self.health.state = Reason(LinkState.SLOW, numbers=(subscriber.subscriptions.granted,))
        else:
            self.health.state = Reason(LinkState.CONNECTED)
        self.health.skew = None if self._wiring.data_clock else session.skew
        if not self._wiring.checking:
            self._dialer.namespaces.save()

    def _gap_filled(self) -> None:
        if self._gap:
            self._wiring.when_stored(partial(self._gap.close, self._gap.outages))

    def _down(self, error: Exception) -> Reason:
        return Reason(LinkState.DOWN, detail=explain(error, self._config.url))

    def _went_down(self, state: Reason, subscriber: Subscriber) -> None:
        self._session = self._writer = self._subscriber = None
        self.health.state = state
        subscriber.close()

    async def _watch(self, session: Session, subscriber: Subscriber) -> None:
        most_lag = max(_MOST_LAG, _LAG_SHARE * session.timeout)
        while True:
            due = time.monotonic() + _PROBE
            await asyncio.sleep(_PROBE)
            await session.refresh()
            # The probe waits in the same lines as the values do: in the server, on the wire and in our own loop.
            lag = max(time.monotonic() - due, subscriber.subscriptions.backlog())
            if lag > most_lag and not self._wiring.data_clock:
                self.health.swamped_at = wall_time()
            subscriber.subscriptions.check_alive()
            subscriber.release_repeats()
            self._note_state(session, subscriber)
