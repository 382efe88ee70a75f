"""Runs an MQTT or Sparkplug connection under test, with a plain paho client on the other side."""

import asyncio
import contextlib
import json
import math
import threading
import time
from pathlib import Path

import paho.mqtt.client as paho

from tagcast.adapters.base import Wiring
from tagcast.config.tags import Tag
from tagcast.events import Advice, Forecast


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
    return Wiring("broker", tags, outlets, more.pop("deliver", deliver), Path("state"), **more), got


def forecast(when, value=1.9, status="good", horizon=0, lasts=60_000):
    lower, upper = (None, None) if value is None else (value - 0.5, value + 0.5)
    return Forecast(when, "basicity", horizon, value, lower, upper, status, "", when + lasts)


def advice(when, advised=9.4):
    status, reason = ("bad", "line stopped") if advised is None else ("good", "")
    return Advice(when, "basicity", "lime", 9.2, advised, status, reason, "", when + 60_000)


@contextlib.contextmanager
def running(connection, up=True):
    """Runs the connection on an event loop of its own, and cancels it on the way out."""
    done = threading.Event()

    async def main():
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
