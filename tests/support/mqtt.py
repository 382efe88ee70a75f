"""Runs an MQTT or Sparkplug connection under test, with a plain paho client on the other side."""

import asyncio
import contextlib
import json
import math
import socket
import threading
import time
from pathlib import Path
from typing import NamedTuple

import paho.mqtt.client as paho

from tagcast.adapters.base import Health, Wiring
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.reader import TopicReader
from tagcast.adapters.mqtt.validator import LIVE, StampValidator
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.config.tags import Tag
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.reasons.connections import LinkState
from tests.support.mosquitto import free_port


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def wire(tags=None, outlets=(), **more):
    """A wiring, and the list of the samples that it is given. NaN is listed as None, so that lists compare."""
    got = []

    def deliver(sample):
        missing = isinstance(sample.value, float) and math.isnan(sample.value)
        got.append(sample._replace(value=None) if missing else sample)

    tags = {name: Tag(**keys) for name, keys in (tags or {}).items()}
    state_dir = more.pop("state_dir", Path("no-such-folder"))
    return Wiring("broker", tags, outlets, more.pop("deliver", deliver), state_dir, **more), got


def forecast(when, value=1.9, status="good", horizon=0, lasts=60_000, off_spec=None):
    lower, upper = (None, None) if value is None else (value - 0.5, value + 0.5)
    return Forecast(when, "basicity", horizon, value, lower, upper, status, (), when + lasts, off_spec=off_spec)


def advice(when, advised=9.4):
    status, reason = ("bad", (Reason(Cause.LINE_STOPPED),)) if advised is None else ("good", ())
    return Advice(when, "basicity", "lime", 9.2, advised, status, reason, "", when + 60_000)


@contextlib.contextmanager
def running(connection, up=True):
    """Runs the connection on an event loop of its own, and cancels it on the way out."""
    done = threading.Event()

    async def main():
        connection.test_loop = asyncio.get_running_loop()
        task = asyncio.create_task(connection.run())
        await asyncio.to_thread(done.wait)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    thread = threading.Thread(target=asyncio.run, args=(main(),))
    thread.start()
    try:
        if up:
            until(lambda: connection.health.up)
        yield connection
    finally:
        done.set()
        thread.join()


def rewire(connection, wiring):
    """As the service does it: in the event loop that runs the connection."""

    async def call():
        connection.rewire(wiring)

    asyncio.run_coroutine_threadsafe(call(), connection.test_loop).result()


class Peer:
    """Another client of the broker. `seen` holds the messages on the topics that it listens to."""

    def __init__(self, port, *topics, will=None):
        self.seen = []
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self.client.on_message = lambda _client, _data, message: self.seen.append(message)
        ready = threading.Event()
        self.client.on_subscribe = lambda *_: ready.set()
        self.client.on_connect = lambda *_: self.client.subscribe([(t, 1) for t in topics]) if topics else ready.set()
        if will:
            self.client.will_set(*will)
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        assert ready.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def send(self, topic, payload, qos=1, retain=False):
        sent = self.client.publish(topic, json.dumps(payload) if isinstance(payload, dict) else payload, qos, retain)
        if qos:
            sent.wait_for_publish(30)

    def on(self, topic):
        return [message.payload for message in list(self.seen) if message.topic == topic]

    def json(self, topic):
        return [json.loads(payload) for payload in self.on(topic)]


class Packet(NamedTuple):
    kind: int  # such as paho.SUBSCRIBE
    body: bytes

    @property
    def has_will(self):
        return self.kind == paho.CONNECT and bool(self.body[7] & 0x04)


class Cable:
    """A TCP relay to a loopback port, which can be cut, or made to carry nothing while it stays open.

    `sent` lists the client's packets. The cable is cut in place of carrying one for which `refuses` is true, as a
    strict broker would hang up.
    """

    def __init__(self, port, refuses=lambda packet: False):
        self.sent, self._refuses = [], refuses
        self.pause = 0  # seconds, after each part on the way to the client
        self._target, self._sockets, self._whole = port, [], True
        self._flowing, self._joining = threading.Event(), threading.Lock()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def stall(self):
        self._flowing.clear()

    def cut(self):
        with self._joining:  # or else a connection that is being made just now would outlast the cut
            self._whole = False
        while self._sockets:
            _close(self._sockets.pop())
        self._flowing.set()

    def mend(self):
        self._whole = True
        self._flowing.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                with self._joining:
                    if not self._whole:
                        near.close()
                        continue
                    far = socket.create_connection(("127.0.0.1", self._target))
                    self._sockets += [near, far]
                for carry, ends in ((self._carry_packets, (near, far)), (self._carry, (far, near))):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    def _carry_packets(self, source, sink):
        with contextlib.suppress(OSError, IndexError), source.makefile("rb") as stream:
            while True:
                head = stream.read(2)
                while head[1] and head[-1] & 0x80:
                    head += bytes([stream.read(1)[0]])
                body = stream.read(sum((byte & 0x7F) << 7 * n for n, byte in enumerate(head[1:])))
                self._flowing.wait()
                self.sent.append(packet := Packet(head[0] & 0xF0, body))
                if self._refuses(packet):
                    break
                sink.sendall(head + body)
        _close(sink)

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536), self._flowing.wait())[0]:
                sink.sendall(data)
                time.sleep(self.pause)
        _close(sink)


def _close(end):
    with end, contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Amqtt:
    """The pure Python broker, which speaks MQTT 3.1.1 only. Run it with `running`."""

    def __init__(self, **plugins):
        self.port, self.health = free_port(), Health()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}} | plugins

    async def run(self):
        from amqtt.broker import Broker

        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{self.port}"}}
        broker = Broker({"listeners": listeners, "plugins": self._plugins})
        await broker.start()
        self.health.state = Reason(LinkState.CONNECTED)
        try:
            await asyncio.Future()
        finally:
            await broker.shutdown()


def sample_reader(tags, **settings):
    """A function from one payload to the samples that it gives, with no broker; and the health that it writes to."""
    wiring, got = wire({name: {"topic": "t"} | keys for name, keys in tags.items()}, **settings.pop("wiring", {}))
    tracker = HealthTracker()
    config = MqttConnection(kind="mqtt", url="mqtt://127.0.0.1", **settings)
    reader = TopicReader("t", wiring.tags, config, StampValidator(wiring, tracker), tracker)

    def read(payload):
        got.clear()
        reader.read(payload if isinstance(payload, bytes) else json.dumps(payload).encode(), LIVE)
        return list(got)

    return read, tracker.health
