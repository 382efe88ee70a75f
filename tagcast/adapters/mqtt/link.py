"""One link to a broker: its thread, its reconnect loop and its bounded outbox."""

import asyncio
import contextlib
import logging
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from tagcast.adapters.base import Outlet, wall_time
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.login import CONNECT_SECONDS, Login
from tagcast.adapters.mqtt.readahead import ReadAheadClient
from tagcast.events import Advice, Forecast
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, TagProblem

log = logging.getLogger(__name__)

MOST_WAITING = 100_000  # messages in the outbox
STALLED_SECONDS = 2.0  # a message that waited longer goes out only if it is still valid
RETRY_SECONDS = (0.25, 5.0)  # at first, and at most
RESUBSCRIBE_SECONDS = 10.0
LEAVE_SECONDS = 3.0
_TICK_SECONDS = 0.25
_TOPICS_PER_REQUEST = 50
_TURN = 200  # messages read or written before the other direction has its turn
_TURN_BYTES = 16_000  # less than the socket gives in a turn, so that a backlog shows as input read ahead


class Link:
    """Subclasses fill in the hooks at the end, all of which run on the link's own thread.

    Each attempt gets a new paho client, so nothing queued for one connection is sent on the next, and the will is
    always fresh.
    """

    client: ReadAheadClient
    keep_session = False

    def __init__(self, login: Login, name: str, board: Board, data_clock: bool = False) -> None:
        self.login, self.name, self.board, self.data_clock = login, name, board, data_clock
        self.accepting = False  # whether `publish` takes messages
        self._outbox: deque[tuple[float, Outlet, Forecast | Advice]] = deque()
        self._stop = threading.Event()
        self._waker: socket.socket | None = None
        self._asked: dict[int | None, dict[str, int]] = {}
        self._denied: dict[str, int] = {}
        self._connected = self._was_connected = False
        self._ending: Reason | None = None
        self.report(Reason(LinkState.NOT_CONNECTED_YET))

    async def run(self) -> None:
        thread = threading.Thread(target=self._stay_connected, name=f"mqtt-{self.name}", daemon=True)
        thread.start()
        try:
            await asyncio.Future()
        finally:
            self._stop.set()
            self._wake()
            if self._connected:  # otherwise it may sit in a name look-up, and has nothing to say anyway
                await asyncio.to_thread(thread.join, 2 * LEAVE_SECONDS + 1)
            self.report(Reason(LinkState.STOPPED))

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        if not self.accepting:
            self.board.count("dropped")
            return
        if len(self._outbox) >= MOST_WAITING:
            self.board.count("dropped")
            with contextlib.suppress(IndexError):
                self._outbox.popleft()  # the newest must get through: it may withdraw an older one
        self._outbox.append((time.monotonic(), outlet, message))
        if len(self._outbox) == 1:
            self._wake()

    def report(self, state: Reason) -> None:
        self.board.link(self, state)

    def report_up(self) -> None:
        self.report(Reason(LinkState.CONNECTED, detail=self.login.config.url))

    def subscribe(self, topics: Mapping[str, int]) -> None:
        """Ask for these topics, each at its QoS; `subscribed` follows once all are answered."""
        wanted = list(topics.items())
        for start in range(0, len(wanted), _TOPICS_PER_REQUEST):
            batch = wanted[start : start + _TOPICS_PER_REQUEST]
            self._asked[self.client.subscribe(batch)[1]] = dict(batch)
        if not wanted:
            self.subscribed()

    def hang_up(self, why: Reason) -> None:
        """End this connection in good order, and start another."""
        self._ending = why

    def _wake(self) -> None:
        if waker := self._waker:
            with contextlib.suppress(OSError):
                waker.send(b"!")

    def _stay_connected(self) -> None:
        wait = RETRY_SECONDS[0]
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                why = self._connect_and_serve()
            except OSError as error:
                why = _down(self.login.explain_error(error))
            except Exception as error:
                why = self._fault(error)
            was_up, self._connected, self.accepting = self._connected, False, False
            self._drop_waiting()
            if self._stop.is_set():
                break
            self.report(why)
            if was_up:
                try:
                    self.lost()
                except Exception as error:
                    self._fault(error)
            lasted = time.monotonic() - began
            wait = RETRY_SECONDS[0] if was_up and lasted > RETRY_SECONDS[1] else wait
            self._stop.wait(wait - lasted)
            wait = min(2 * wait, RETRY_SECONDS[1])
        self.report(Reason(LinkState.STOPPED))

    def _connect_and_serve(self) -> Reason:
        """Returns why the connection ended."""
        # A played record may run far ahead of us. Live values that wait are ageing, so few are let in.
        most_ahead = 128 << 20 if self.data_clock else 1 << 20
        self.client = client = self.login.new_client(self.name, self.keep_session, most_ahead)
        self._asked, self._denied, self._ending = {}, {}, None
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        self.prepare()
        began = time.monotonic()
        client.connect(self.login.host, self.login.port, self.login.keepalive)
        self.dialled()
        wire = client.socket()
        if not isinstance(wire, socket.socket):
            return _down(self.login.explain_hang_up())
        woken, self._waker = socket.socketpair()
        with wire, woken, self._waker, selectors.DefaultSelector() as selector:
            wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._waker.setblocking(False)
            selector.register(woken, selectors.EVENT_READ)
            selector.register(wire, selectors.EVENT_READ)
            self._serve(selector, wire, woken, began + CONNECT_SECONDS)
            if self._connected and client.socket():
                self._leave(wire)
        if not self._connected:
            return self._ending or _down(self.login.explain_hang_up())
        return self._ending or _down(
            f"lost the link to {self.login.config.url}; if this repeats, check the network, and that no other client "
            f"uses the id {self.name}"
        )

    def _serve(self, selector: selectors.BaseSelector, wire: socket.socket, woken: socket.socket, by: float) -> None:
        client = self.client
        next_tick = next_retry = 0.0
        blocked, kept_up = False, time.monotonic()
        while client.socket() and not self._ending and not self._stop.is_set():
            if blocked != client.want_write():
                blocked = not blocked
                selector.modify(wire, selectors.EVENT_READ | (selectors.EVENT_WRITE if blocked else 0))
            busy = client.ahead or (self._outbox and not blocked)
            for key, _ in selector.select(0 if busy else _TICK_SECONDS):
                if key.fileobj is woken:
                    woken.recv(4096)
                else:
                    client.readable = True
            self._read()
            if client.want_write():
                client.loop_write()
            if self._outbox:
                self._write()
            now = time.monotonic()
            if now < next_tick:
                continue
            next_tick = now + _TICK_SECONDS
            client.loop_misc()
            if self.data_clock or client.ahead < client.most_ahead / 2:
                kept_up = now
            elif now - kept_up > STALLED_SECONDS:  # a broker drops what its client does not take, and does not say so
                self.board.health.swamped_at = wall_time()
            if self._connected:
                self.tick(now)
                if self._denied and now >= next_retry:
                    next_retry = now + RESUBSCRIBE_SECONDS
                    self.subscribe(self._denied)
            elif now > by:
                return

    def _read(self) -> None:
        client, most = self.client, 0
        # Forecasts that pile up slow the intake down, and with it their own making.
        for _ in range(_TURN if len(self._outbox) < _TURN or client.want_write() else 1):
            if client.loop_read() or not client.ahead or self._stop.is_set():
                return
            if (most := max(most, client.ahead)) - client.ahead > _TURN_BYTES:
                return

    def _write(self) -> None:
        """Hand paho a message only when it has none left, so that the waiting happens where it is bounded."""
        for _ in range(_TURN):
            if not self._outbox or self.client.want_write() or not self.client.socket():
                return
            queued, outlet, message = self._outbox.popleft()
            if time.monotonic() - queued > STALLED_SECONDS and self.expired(message):
                self.board.count("dropped")
                continue
            try:
                self.send(outlet, message)
                self.board.count("published")
            except Exception as error:
                self.board.count("dropped")
                self._fault(error)

    def expired(self, message: Forecast | Advice) -> bool:
        return not self.data_clock and message.valid_until < wall_time()

    def _leave(self, wire: socket.socket) -> None:
        """Send what is waiting and the farewell. If time runs out, just go: the broker then sends the will."""
        client, deadline = self.client, time.monotonic() + LEAVE_SECONDS
        self.accepting = False
        wire.settimeout(LEAVE_SECONDS)
        while self._outbox and client.socket() and time.monotonic() < deadline:
            client.loop_write()
            self._write()
        self.farewell()
        client.on_socket_close = lambda *_: _await_close(wire)
        client.disconnect()

    def _drop_waiting(self) -> None:
        self.board.count("dropped", len(self._outbox))
        self._outbox.clear()

    def _fault(self, error: Exception) -> Reason:
        self.board.count("errors")
        if self.board.health.counts["errors"] <= 10:  # one fault could otherwise fill the log at every message
            log.error("unexpected fault on the link to %s: %r", self.login.config.url, error)
        return _down(f"unexpected fault ({type(error).__name__}); see the log")

    def _on_connect(self, _client: Any, _data: Any, flags: paho.ConnectFlags, reason: ReasonCode, _more: Any) -> None:
        if reason.is_failure:
            self._ending = _down(self.login.explain_refusal(str(reason)))
            return
        self.board.count("reconnects", int(self._was_connected))
        self._connected = self._was_connected = True
        self._drop_waiting()
        try:
            self.connected(flags.session_present)
        except Exception as error:
            self._ending = self._fault(error)

    def _on_subscribe(self, _client: Any, _data: Any, request: int, reasons: list[ReasonCode], _more: Any) -> None:
        try:
            for (topic, qos), reason in zip(self._asked.pop(request, {}).items(), reasons, strict=False):
                self._denied.pop(topic, None)
                if reason.is_failure:
                    self._denied[topic] = qos
                denial = Reason(TagProblem.SUBSCRIPTION_DENIED, detail=topic)
                self.answered(topic, denial if reason.is_failure else None)
            if not self._asked:
                self.subscribed()
        except Exception as error:
            self._ending = self._fault(error)

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        try:
            self.receive(message)
        except Exception as error:
            self._fault(error)

    def prepare(self) -> None:
        """Before each attempt: set the will."""

    def dialled(self) -> None:
        """The request to connect, with its will, has been sent."""

    def connected(self, resumed: bool) -> None:
        """The broker let us in: subscribe. `resumed` says that it kept our session."""

    def answered(self, topic: str, denial: Reason | None) -> None:
        """The broker granted or denied one subscription. A denied one is asked for again and again."""

    def subscribed(self) -> None:
        """No subscription is waiting for its answer. This may happen more than once on a connection."""
        self.report_up()

    def receive(self, message: paho.MQTTMessage) -> None:
        """A message came in."""

    def send(self, outlet: Outlet, message: Forecast | Advice) -> None:
        """Put one message from the outbox on the wire."""

    def tick(self, now: float) -> None:
        """Several times a second while connected, with the monotonic time."""

    def farewell(self) -> None:
        """Before a planned disconnect, for which the broker sends no will."""

    def lost(self) -> None:
        """A connection that had been accepted has ended, and we are not stopping."""


def _down(cause: str) -> Reason:
    return Reason(LinkState.DOWN, detail=cause)


def _await_close(wire: socket.socket) -> None:
    """Closing with unread input resets the connection, and the broker could then lose our last words."""
    deadline = time.monotonic() + LEAVE_SECONDS
    with contextlib.suppress(OSError):
        while wire.recv(65536) and time.monotonic() < deadline:
            pass
