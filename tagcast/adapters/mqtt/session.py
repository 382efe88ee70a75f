"""One connection to a broker, from the request to connect until it is closed."""

import contextlib
import selectors
import ssl
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from tagcast.adapters.mqtt.buffered import BufferingContext
from tagcast.adapters.mqtt.login import BrokerLogin, LoginRefused

CONNECT_SECONDS = 8.0
LEAVE_SECONDS = 3.0
_NEVER_SUBSCRIBED = "tagcast/none"


class Will(NamedTuple):
    """The message that the broker is to send for us, should we vanish."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False

    def forms(self) -> list["Will"]:
        """Itself, and then the plainer forms for brokers that lack retained messages or QoS 1."""
        plainer = (self._replace(retain=False), self._replace(qos=0), self._replace(qos=0, retain=False))
        return list(dict.fromkeys((self, *plainer)))


class BrokerSession:
    """An accepted connection. Making one waits for the broker's answer, and raises OSError if there is no yes.

    Each has its own paho client, so nothing queued for one connection is sent on the next. It speaks MQTT 3.1.1, as
    every broker does. QoS 1 messages are not acknowledged until the owner calls `client.ack`.
    """

    def __init__(self, login: BrokerLogin, name: str, will: Will | None, persistent: bool, read_ahead: int) -> None:
        self.will = will
        self.resumed = False  # the broker had kept our subscriptions, and the messages for them
        self._answer: ReasonCode | None = None
        self._round_trips: dict[int | None, Callable[[], None]] = {}
        self.client = client = paho.Client(
            CallbackAPIVersion.VERSION2, name, not persistent, reconnect_on_failure=False, manual_ack=True
        )
        client.connect_timeout, client.suppress_exceptions = CONNECT_SECONDS, True
        client.on_connect, client.on_unsubscribe = self._on_connect, self._on_unsubscribe
        if login.config.username:
            client.username_pw_set(login.config.username, login.password)
        if will:
            client.will_set(*will)
        context = BufferingContext(login.tls, read_ahead)
        client.tls_set_context(cast(ssl.SSLContext, context))
        deadline = time.monotonic() + CONNECT_SECONDS
        client.connect(login.host, login.port, login.keepalive)
        self.socket = context.socket
        try:
            self._await_answer(deadline)
        except OSError:
            self.socket.close()
            raise

    @property
    def is_open(self) -> bool:
        return self.client.socket() is not None

    def round_trip(self, then: Callable[[], None]) -> None:
        """Calls `then` once the broker has answered a request, and so all that it sent before has been taken in."""
        self._round_trips[self.client.unsubscribe(_NEVER_SUBSCRIBED)[1]] = then  # paho offers no ping

    def leave(self) -> None:
        """Disconnects in good order, so that the broker discards the will."""
        if self.is_open:
            self.socket.settimeout(LEAVE_SECONDS)
            self.client.on_socket_close = self._await_close
            self.client.disconnect()
        self.socket.close()

    def _await_answer(self, deadline: float) -> None:
        with selectors.DefaultSelector() as selector:
            if self.is_open:
                selector.register(self.socket.wire, selectors.EVENT_READ)
            while self.is_open and self._answer is None:
                if not selector.select(deadline - time.monotonic()) or time.monotonic() > deadline:
                    raise ConnectionError("no answer")
                self.socket.fill()
                self.client.loop_read()
        if self._answer is None or self._answer.is_failure:
            raise LoginRefused(self._answer)

    def _on_connect(self, _client: Any, _data: Any, flags: paho.ConnectFlags, answer: ReasonCode, _more: Any) -> None:
        self._answer, self.resumed = answer, flags.session_present

    def _on_unsubscribe(self, _client: Any, _data: Any, request: int, *_: Any) -> None:
        then = self._round_trips.pop(request, None)
        if then:
            then()

    def _await_close(self, *_: Any) -> None:
        """Closing with unread input resets the connection, and the broker could then lose our last words."""
        deadline = time.monotonic() + LEAVE_SECONDS
        with contextlib.suppress(OSError):
            while self.socket.wire.recv(65536) and time.monotonic() < deadline:
                pass


def connect_with_best_will(connect: Callable[[Will | None], BrokerSession], will: Will | None) -> BrokerSession:
    """Connects with the fullest form of the will that the broker takes, or with none if it takes none.

    In MQTT 3.1.1, a broker that objects to a will hangs up or says "not authorized", so only trying can tell.
    """
    try:
        return connect(will)
    except LoginRefused:
        if will is None:
            raise
    connect(None).leave()  # if this is refused too, the will is not the cause
    for form in will.forms():  # the full one again, since the broker may only just have come up
        with contextlib.suppress(LoginRefused):
            return connect(form)
    return connect(None)
