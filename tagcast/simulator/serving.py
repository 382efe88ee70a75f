"""Runs a plant against the clock, on OPC UA, MQTT or both."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.simulator.addresses import MQTT_URL, Endpoints
from tagcast.simulator.broker import open_broker
from tagcast.simulator.mqtt import open_mqtt
from tagcast.simulator.opcua import open_opcua
from tagcast.simulator.plant import PlantSource
from tagcast.times import SECOND, format_time

SETTLE_SECONDS = 2.0  # a client subscribes in several calls, and perhaps on both protocols
_LINGER_SECONDS = 1.0  # for the last values to reach the clients before the servers close
_MOST_CATCH_UP = 0.25  # seconds; enough to even out the jitter of sleeping
_POLL = 0.05  # seconds

Send = Callable[[list[Sample]], Awaitable[None]]


async def serve(
    plant: PlantSource,
    *,
    opcua: str | None = None,
    mqtt: str | None = None,
    broker: bool = False,
    speed: float = 60.0,
    wait: int | None = 0,
    until: float = math.inf,
    exit_at_end: bool = False,
    ready: Callable[[Endpoints], object] = lambda _: None,
    say: Callable[[str], object] = lambda _: None,
) -> None:
    """Serve the plant from its next row on, until cancelled.

    `ready` gets the URLs once clients can connect; port 0 in a URL of our own stands for any free port. The first row
    goes out `wait` milliseconds later or, for None, once a client has subscribed, where that can be seen. At the end
    of a playback, or at the time `until`, the servers stay up unless `exit_at_end` is set.
    """
    if not speed > 0:
        raise UserError(f"--speed: expected a number above zero, got {speed:g}")
    if not (opcua or mqtt or broker):
        raise UserError("there is nothing to serve on: give --opcua URL, --mqtt URL or --broker")
    async with AsyncExitStack() as stack:
        embedded = await stack.enter_async_context(open_broker(mqtt or MQTT_URL)) if broker else None
        mqtt = embedded.url if embedded else mqtt
        publisher = await stack.enter_async_context(open_mqtt(plant, mqtt)) if mqtt else None
        server = await stack.enter_async_context(open_opcua(plant, opcua)) if opcua else None
        ready(Endpoints(server.url if server else None, mqtt))

        counters: list[Callable[[], int]] = [server.subscriptions] if server else []
        if embedded and publisher:
            counters.append(partial(embedded.subscriptions, list(publisher.topics.values())))
        if wait is None and counters:
            say("Waiting for a client to subscribe to the tags (--wait 0s starts at once).")
            await _subscribed(counters)
        await asyncio.sleep((wait or 0) / SECOND)

        async def send(samples: list[Sample]) -> None:
            # OPC UA first: a setpoint written while the row waited would be shown as the row's older value.
            if server:
                await server.send(samples)
            if publisher:
                await publisher.send(samples)
            if embedded:
                await embedded.drain()

        say(f"Running from {format_time(plant.next_time or plant.now)} at {speed:g} times real time.")
        await _play(plant, send, speed, until)
        if publisher:
            await publisher.drain()
        if embedded:
            await embedded.drain(0)
        say(f"Reached the end at {format_time(plant.now)}." + ("" if exit_at_end else " Ctrl+C stops serving."))
        await (asyncio.sleep(_LINGER_SECONDS) if exit_at_end else asyncio.Event().wait())


async def _subscribed(counters: list[Callable[[], int]]) -> None:
    seen = 0
    while (count := sum(counter() for counter in counters)) != seen or not count:
        seen = count
        await asyncio.sleep(SETTLE_SECONDS if count else _POLL)


async def _play(plant: PlantSource, send: Send, speed: float, until: float) -> None:
    clock = asyncio.get_running_loop().time
    due = clock()
    while plant.next_time is not None and plant.next_time < until:
        await asyncio.sleep(due - clock())
        await send(plant.step())
        if plant.next_time is not None:
            # After a hold-up it carries on at the same speed, rather than racing to catch up.
            due = max(due, clock() - _MOST_CATCH_UP) + (plant.next_time - plant.now) / SECOND / speed
