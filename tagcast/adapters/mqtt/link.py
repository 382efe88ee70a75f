"""One link to a broker: how it connects, reads, writes and connects again."""

import asyncio
import contextlib
import logging
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from tagcast.adapters.base import Outlet, Tenancy, Wiring, at_once, wall_time
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.lag import LagMonitor
from tagcast.adapters.mqtt.link_thread import LinkThread
from tagcast.adapters.mqtt.login import BrokerLogin
from tagcast.adapters.mqtt.outbox import Outbox
from tagcast.adapters.mqtt.receipts import Receipts
from tagcast.adapters.mqtt.session import LEAVE_SECONDS, BrokerSession, Will, connect_with_best_will
from tagcast.adapters.mqtt.subscriptions import Subscriptions
from tagcast.events import Advice, Forecast
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, OutputProblem

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 5.0
_TURN = 200  # messages read or written before the other direction has its turn
_TURN_BYTES = 16_000  # and bytes read, since large messages take long
_READ_AHEAD_LIVE = 1 << 20  # bytes. Live values age while they wait, so few are let in
_READ_AHEAD_PLAYED = 128 << 20  # a played record may run far ahead of us
_MAX_LOGGED_FAULTS = 10  # one fault could otherwise fill the log at every message


class _Replaced(Exception):
    """The process's right to run its sensors has run out."""


class BrokerLink:
    """Stays connected to a broker. Subclasses fill in the hooks at the end, which all run on the link's `thread`."""

    session: BrokerSession
    client: paho.Client
    subscriptions: Subscriptions
    receipts: Receipts
    persistent = False  # whether the broker is to keep messages for us while we are away
    needs_will = False  # whether to stay away from a broker that refuses our will
    tick_seconds = 0.25  # the longest that it goes unattended

    def __init__(self, login: BrokerLogin, name: str, tracker: HealthTracker, wiring: Wiring | None = None) -> None:
        self.login, self.name, self.tracker = login, name, tracker
        self.data_clock, self.checking = (wiring.data_clock, wiring.checking) if wiring else (False, False)
        self.outbox = Outbox(tracker, self.data_clock)
        self.thread = LinkThread(f"mqtt-{name}")  # it may be given a shared one, before it runs
        self.is_connected = False
        self._when_stored = wiring.when_stored if wiring else at_once
        self._may_speak = (wiring.tenancy if wiring else Tenancy()).is_valid
        self._jobs: deque[Callable[[], None]] = deque()
        self._is_stopping = self._is_woken = self._is_blocked = False
        self._stopped: Future[None] = Future()
        self._wire: socket.socket | None = None  # while a connection is open
        self._tried_at = self._next_try = self._next_tick = 0.0  # by the monotonic clock
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._was_connected = self._renewing = False
        self._ending: Reason | None = None
        self.report(Reason(LinkState.NOT_CONNECTED_YET))

    async def run(self) -> None:
        self._stopped.set_running_or_notify_cancel()  # so that giving up the wait below does not cancel it
        self.thread.add(self)
        try:
            await asyncio.Future()
        finally:
            self._is_stopping = True
            self._wake()
            if self.is_connected:  # otherwise it may sit in a name look-up, and has nothing to say anyway
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(2 * LEAVE_SECONDS + 1):
                        await asyncio.wrap_future(self._stopped)
            self.report(Reason(LinkState.STOPPED))

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        self.outbox.put(outlet, message)
        if len(self.outbox) == 1:
            self._wake()

    def call_soon(self, job: Callable[[], None]) -> None:
        """Runs `job` on the link's thread, connected or not, before anything that is published later is sent."""
        self._jobs.append(job)
        self._wake()

    def report(self, state: Reason) -> None:
        self.tracker.link(self, state)

    def report_up(self) -> None:
        self.report(Reason(LinkState.CONNECTED, detail=self.login.config.url))

    def hang_up(self, why: Reason) -> None:
        """Ends this connection in good order, and starts another."""
        self._ending = why

    def renew(self) -> None:
        """Connects anew at once, for another will or kind of session. Unless that fails, it counts as no outage."""
        self._renewing = True

    @property
    def has_socket(self) -> bool:
        return self._wire is not None

    @property
    def has_ended(self) -> bool:
        return self._stopped.done()

    @property
    def due(self) -> float:
        if not self.has_socket:
            return 0.0 if self._is_stopping else self._next_try
        is_busy = self._is_woken or self.session.socket.waiting or (self.outbox and not self._is_blocked)
        return 0.0 if is_busy else self._next_tick

    def take_input(self) -> None:
        self.session.socket.fill()
        self._is_woken = True

    def attend(self, selector: selectors.BaseSelector) -> None:
        try:
            why = self._carry_on(selector) if self.has_socket else self._open(selector)
        except _Replaced:
            why = _down("another process may have taken over")
        except OSError as error:
            why = _down(self.login.explain(error))
        except Exception as error:
            why = self._fault(error)
        if why:
            self._close(selector)
            self._note_down(why)

    def _wake(self) -> None:
        self._is_woken = True
        self.thread.wake()

    def _open(self, selector: selectors.BaseSelector) -> Reason | None:
        """Connects, or gives the reason why not."""
        if self._is_stopping:
            return Reason(LinkState.STOPPED)
        self._tried_at = time.monotonic()
        self._run_jobs()
        self._require_tenancy()  # our client id may be a successor's by now, whom connecting would throw off
        refusal = self._connect()
        if refusal:
            return refusal
        self._ending, self._renewing, self._is_blocked = None, False, False
        self._next_tick = 0.0
        self._lag = LagMonitor(self.session, time.monotonic())
        self.client = self.session.client
        self.subscriptions = Subscriptions(self.client, self.answered, self.subscribed)
        self.receipts = Receipts(self._when_stored, self._wake)
        self.client.on_subscribe, self.client.on_message = self._on_subscribe, self._on_message
        self.tracker.count("reconnects", int(self._was_connected and not self.is_connected))
        self.is_connected = self._was_connected = True
        selector.register(self.session.socket.wire, selectors.EVENT_READ, self)
        self._wire = self.session.socket.wire
        self.connected()
        return self._carry_on(selector)  # if that has failed, the closed socket must leave the selector at once

    def _carry_on(self, selector: selectors.BaseSelector) -> Reason | None:
        """Serves the connection. Gives the reason once it has ended, unless it is being renewed."""
        if self._goes_on():
            self._serve()
        if self._goes_on():
            self._watch_for_room(selector)
            return None
        if self._renewing and self.session.is_open and not self._is_stopping:
            self.session.leave()
            self._close(selector)
            self._next_try = 0.0
            return None
        self._leave()
        return self._ending or _down(self._explain_loss())

    def _goes_on(self) -> bool:
        return self.session.is_open and not (self._ending or self._renewing or self._is_stopping)

    def _watch_for_room(self, selector: selectors.BaseSelector) -> None:
        """While paho has something left to write, a socket that can take it is a reason to wake."""
        if self._is_blocked != self.client.want_write():
            self._is_blocked = not self._is_blocked
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._is_blocked else 0)
            selector.modify(self.session.socket.wire, events, self)

    def _close(self, selector: selectors.BaseSelector) -> None:
        wire, self._wire = self._wire, None
        if wire:
            with wire, contextlib.suppress(KeyError, ValueError):  # a failed `modify` has taken it out already
                selector.unregister(wire)

    def _note_down(self, why: Reason) -> None:
        was_up, self.is_connected = self.is_connected, False
        self.outbox.close()
        if self._is_stopping:
            self.report(Reason(LinkState.STOPPED))
            self._stopped.set_result(None)
            return
        self.report(why)
        if was_up:
            self._guarded(self.lost)
            if time.monotonic() - self._tried_at > LONGEST_RETRY_SECONDS:
                self._retry_seconds = FIRST_RETRY_SECONDS
        self._next_try = self._tried_at + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)

    def _connect(self) -> Reason | None:
        """Sets `session`, or gives the reason to do without."""
        read_ahead = _READ_AHEAD_PLAYED if self.data_clock else _READ_AHEAD_LIVE
        connect = partial(BrokerSession, self.login, self.name, persistent=self.persistent, read_ahead=read_ahead)
        will = self.last_will()
        self.session = connect_with_best_will(connect, will)
        refusal = Reason(OutputProblem.WILL_REFUSED, detail=will.topic) if will and not self.session.will else None
        if refusal and self.needs_will:
            self.session.leave()
            return Reason(LinkState.DEATH_REFUSED, detail=refusal.detail)
        if will:
            self.tracker.problem(refusal, will.topic)
        if self.checking and (will or self.persistent):
            # `check` has now connected as `run` does. It listens on a connection that can leave nothing behind.
            self.session.leave()
            self.session = connect(None, persistent=False)
        return None

    def _explain_loss(self) -> str:
        url = self.login.config.url
        if self.subscriptions.is_waiting:
            return (
                f"{url} hung up when asked for subscriptions; check that this user may read each topic, and the "
                "broker's limit on subscriptions for one connection"
            )
        return (
            f"lost the link to {url}; if this repeats, check the network, that no other client uses the id "
            f"{self.name}, and that this user may publish to each output"
        )

    def _serve(self) -> None:
        self._is_woken = False
        self._require_tenancy()
        self._run_jobs()
        self._read()
        self.receipts.run_due()
        if self.client.want_write():
            self.client.loop_write()
        if self.outbox:
            self._write()
        now = time.monotonic()
        if not self.session.socket.waiting:
            self._lag.caught_up = now
        if now >= self._next_tick:
            self._keep_alive(now)

    def _keep_alive(self, now: float) -> None:
        self._next_tick = (now // self.tick_seconds + 1) * self.tick_seconds  # the links of a thread tick together
        self.client.loop_misc()
        if not self.data_clock and self._lag.is_lagging(now):
            self.tracker.health.swamped_at = wall_time()
        self.tick(now)
        self.subscriptions.retry_denied(now)

    def _run_jobs(self) -> None:
        while self._jobs:
            self._guarded(self._jobs.popleft())

    def _read(self) -> None:
        client, incoming = self.client, self.session.socket
        enough = max(incoming.waiting - _TURN_BYTES, 0)
        # Forecasts that pile up slow the intake down, and with it their own making.
        for turn in range(_TURN if len(self.outbox) < _TURN or client.want_write() else 1):
            # The first is always paho's, which must see that the broker is alive.
            message = incoming.plain_message() if turn else None
            if message:
                self._on_message(client, None, message)
            elif client.loop_read():
                return
            if incoming.waiting <= enough or self._is_stopping:
                return

    def _write(self) -> None:
        """Hands paho a message only when it has none left, so that the waiting happens where it is bounded."""
        for _ in range(_TURN):
            if self.client.want_write() or not self.session.is_open:
                return
            entry = self.outbox.take()
            if entry is None:
                return
            self._run_jobs()
            self._require_tenancy()
            try:
                self.tracker.count("published" if self.send(*entry) else "dropped")
            except Exception as error:
                self.tracker.count("dropped")
                self._fault(error)

    def _leave(self) -> None:
        """Sends what is waiting and the farewell. If time runs out, just goes: the broker then sends the will."""
        if not self.session.is_open:
            return
        self._require_tenancy()
        deadline = time.monotonic() + LEAVE_SECONDS
        self.session.socket.settimeout(LEAVE_SECONDS)
        self.receipts.run_due()
        while self.outbox and self.session.is_open and time.monotonic() < deadline:
            self.client.loop_write()
            self._write()
        self._require_tenancy()
        self.farewell()
        self.session.leave()

    def _require_tenancy(self) -> None:
        """Ends the connection without another word once another process may have taken over."""
        if not self._may_speak():
            raise _Replaced

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            self._fault(error)

    def _fault(self, error: Exception) -> Reason:
        self.tracker.count("errors")
        if self.tracker.health.counts["errors"] <= _MAX_LOGGED_FAULTS:
            log.error("unexpected fault on the link to %s: %r", self.login.config.url, error)
        return _down(f"unexpected fault ({type(error).__name__}); see the log")

    def _on_subscribe(self, _client: Any, _data: Any, request: int, reasons: list[ReasonCode], _more: Any) -> None:
        try:
            self.subscriptions.take_answer(request, reasons)
        except Exception as error:
            self._ending = self._fault(error)

    def _on_message(self, _client: Any, _data: Any, message: Message) -> None:
        try:
            self.receive(message)
        except Exception as error:
            self._fault(error)
        if message.qos:  # also one that could not be used, or the broker would send it for ever
            self.receipts.then(partial(self.client.ack, message.mid, message.qos))

    def last_will(self) -> Will | None:
        """Asked before each attempt. `session.will` then holds the form of it that the broker took, if any."""
        return None

    def connected(self) -> None:
        """The broker let us in: subscribe."""

    def answered(self, topic: str, denial: Reason | None) -> None:
        """The broker granted or denied one subscription. A denied one is asked for again and again."""

    def subscribed(self) -> None:
        """No subscription is waiting for its answer. This may happen more than once on a connection."""
        self.report_up()

    def receive(self, message: Message) -> None:
        """A message came in. To have its acknowledgement wait for the disk, call `receipts.await_store`."""

    def send(self, outlet: Outlet, message: Forecast | Advice) -> bool:
        """Puts one message from the outbox on the wire, and says whether it did."""
        return False

    def tick(self, now: float) -> None:
        """Every `tick_seconds` while connected, with the monotonic time."""

    def farewell(self) -> None:
        """Before a planned disconnect, for which the broker sends no will."""

    def lost(self) -> None:
        """A connection that had been accepted has ended, and we are not stopping."""


def _down(cause: str) -> Reason:
    return Reason(LinkState.DOWN, detail=cause)
