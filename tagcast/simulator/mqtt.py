"""A plant as MQTT messages."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from pydantic_core import to_json

from tagcast.config.kinds.mqtt import split_url
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.simulator import addresses
from tagcast.simulator.plant import PlantSource
from tagcast.times import format_time

# A broker acknowledges a message even when it drops it for a slow subscriber, so acknowledgements alone are no brake.
MOST_PER_SECOND = 2000
_WINDOW = 100  # messages that the broker has not acknowledged yet
_CONNECT_SECONDS = 10
_LONGEST_COMMAND = 1024  # bytes

log = logging.getLogger(__name__)


class MqttOutlet:
    """paho calls back on its own thread; whatever touches the plant is handed to the event loop."""

    def __init__(self, plant: PlantSource, url: str) -> None:
        self.url = url
        self.topics = {name: addresses.topic(plant.name, name) for name in plant.tags}
        self._plant = plant
        self._setpoints = {f"{self.topics[name]}/set": name for name, tag in plant.tags.items() if tag.writable}
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Queue[str | None] = asyncio.Queue()  # a refusal, or None once ready
        self._sent = self._acknowledged = 0
        self._free_at = 0.0
        self._closing = False
        self._client = paho.Client(CallbackAPIVersion.VERSION2)
        self._client.max_inflight_messages_set(_WINDOW)
        self._client.reconnect_delay_set(1, 5)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = lambda *_: self._tell(None)
        self._client.on_disconnect = self._on_disconnect
        self._client.on_publish = self._on_publish
        self._client.on_message = self._on_message

    async def connect(self) -> None:
        try:
            host, port, tls = split_url(self.url)
        except ValueError:
            raise UserError(f"--mqtt: expected a URL such as {addresses.MQTT_URL}, with no user or password") from None
        if tls:
            self._client.tls_set()
        try:
            await asyncio.to_thread(self._client.connect, host, port)
            self._client.loop_start()
            async with asyncio.timeout(_CONNECT_SECONDS):
                refusal = await self._answer.get()
        except OSError as error:
            cause = error.strerror or "no answer"
            raise UserError(f"cannot reach a broker at {self.url} ({cause}); start one, or add --broker") from error
        if refusal:
            raise UserError(f"the broker at {self.url} refused the connection: {refusal}")

    async def close(self) -> None:
        self._closing = True
        self._client.disconnect()
        await asyncio.to_thread(self._client.loop_stop)

    async def send(self, samples: list[Sample]) -> None:
        for sample in samples:
            time = format_time(self._plant.now if sample.time is None else sample.time)
            message = {"value": sample.value, "time": time} | ({} if sample.heat is None else {"heat": sample.heat})
            await self.drain(_WINDOW - 1)
            self._sent += 1
            self._client.publish(self.topics[sample.tag], to_json(message, inf_nan_mode="null"), qos=1)
        self._free_at = max(self._free_at, self._loop.time() - 0.05) + len(samples) / MOST_PER_SECOND
        await asyncio.sleep(self._free_at - self._loop.time())

    async def drain(self, down_to: int = 0) -> None:
        while self._sent - self._acknowledged > down_to:
            await asyncio.sleep(0.002)

    def _tell(self, refusal: str | None) -> None:
        self._loop.call_soon_threadsafe(self._answer.put_nowait, refusal)

    def _on_connect(self, client: paho.Client, _data: object, _flags: object, reason: Any, _more: object) -> None:
        if reason.is_failure:
            self._tell(str(reason))
        elif self._setpoints:
            client.subscribe([(topic, 1) for topic in self._setpoints])
        else:
            self._tell(None)

    def _on_disconnect(self, *_: object) -> None:
        if self._sent and not self._closing:
            log.warning("lost the broker at %s; the plant waits until it is back", self.url)

    def _on_publish(self, *_: object) -> None:
        self._acknowledged += 1

    def _on_message(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        self._loop.call_soon_threadsafe(self._set, message)

    def _set(self, message: paho.MQTTMessage) -> None:
        if message.retain or not message.payload or message.topic not in self._setpoints:
            return  # a retained command was meant for an earlier run
        try:
            self._plant.write(self._setpoints[message.topic], _number(message.payload))
        except UserError as error:
            log.warning("ignored a message on %s: %s", message.topic, error)


def _number(payload: bytes | bytearray) -> float:
    try:
        value = json.loads(payload, parse_int=float) if len(payload) <= _LONGEST_COMMAND else None
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        value = value.get("value")
    if not isinstance(value, float):
        raise UserError('expected a number, or {"value": NUMBER}')
    return value


@asynccontextmanager
async def open_mqtt(plant: PlantSource, url: str) -> AsyncIterator[MqttOutlet]:
    outlet = MqttOutlet(plant, url)
    try:
        await outlet.connect()
        yield outlet
    finally:
        await outlet.close()
