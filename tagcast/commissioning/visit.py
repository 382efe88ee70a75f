"""Connects as the service would, but only to look: no outputs, no heartbeat, no status, no store."""

import asyncio
import time
from copy import deepcopy
from dataclasses import dataclass, field, replace

from tagcast.adapters.base import Connection, Health, Outlet, Wiring, is_awaited
from tagcast.config import Output, Plant
from tagcast.config.opcua import OpcUaConnection
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.live.wiring import open_connection, wire
from tagcast.times import SECOND

_CONNECT = 60  # seconds; the connections give up sooner, unless a name look-up hangs
_RETAINED = 0.5  # seconds for a broker to hand over the messages that it retains
_POLL = 0.02


@dataclass
class Visit:
    """What one connection showed."""

    wiring: Wiring
    health: Health = field(default_factory=Health)
    samples: dict[str, Sample] = field(default_factory=dict)  # the newest of each tag
    nodes: dict[str, str] = field(default_factory=dict)  # for each node that is written: what is wrong, or ""


async def visit_plant(plant: Plant, wait: int) -> list[Visit]:
    """Each connection that the sensors use. A silent tag gets `wait` milliseconds, from when its link is up."""
    # `wire` stops at a tag with no source. Here the others are still worth a look.
    nowhere = {"source": "?" + "".join(plant.connections)}
    tags = {name: tag if tag.source else tag.model_copy(update=nowhere) for name, tag in plant.tags.items()}
    wirings = wire(plant.model_copy(update={"tags": tags}), lambda _: None, instance="check")
    visits = [Visit(wiring) for wiring in wirings]
    await asyncio.gather(*(_visit(plant, visit, wait) for visit in visits))
    return visits


def may_be_silent(plant: Plant) -> set[str]:
    """The tags that speak only when there is a result, a new heat or a new grade."""
    return {tag for sensor in plant.sensors.values() for tag in (*sensor.lab_tags, *sensor.label_tags)}


def loop_setpoints(plant: Plant, connection: str) -> dict[str, str]:
    """The setpoint nodes that closed loops write to on a connection, each with its sensor."""
    return {
        tag.node: name
        for name, sensor in plant.sensors.items()
        for tag in (plant.tags[move.tag] for move in sensor.moves if plant.loop_outputs(name))
        if tag.node and tag.source == connection
    }


async def _visit(plant: Plant, visit: Visit, wait: int) -> None:
    wiring, samples = visit.wiring, dict[str, Sample]()
    config = plant.connections[wiring.name]

    def keep(sample: Sample) -> None:
        if sample.kind != "historical":
            samples[sample.tag] = sample

    quiet = config.model_copy(update={"heartbeat": None}) if isinstance(config, OpcUaConnection) else config
    try:
        open_connection(plant, wiring)  # never run, but it refuses what the service would refuse at its start
        connection = open_connection(
            plant.model_copy(update={"connections": {wiring.name: quiet}}), replace(wiring, outlets=(), deliver=keep)
        )
    except UserError as error:
        visit.health.detail = str(error)
        return
    # Only a plain broker stays silent about a tag that exists.
    expected = set(wiring.tags) - (may_be_silent(plant) if config.kind == "mqtt" else set())
    task = asyncio.create_task(connection.run())
    try:
        await _listen(connection, expected, samples, wait / SECOND, _RETAINED if config.kind == "mqtt" else 0)
        visit.health, visit.samples = deepcopy(connection.health), samples.copy()
    finally:
        task.cancel()
        await asyncio.wait([task])
    if isinstance(config, OpcUaConnection) and visit.health.up:
        from tagcast.adapters.opcua import probe_outputs

        looped = [Outlet(Output(to=wiring.name, node=node), "") for node in loop_setpoints(plant, wiring.name)]
        # After the first session has closed, as a PLC has few.
        visit.nodes = await probe_outputs(config, replace(wiring, outlets=[*wiring.outlets, *looped]))


async def _listen(
    connection: Connection, expected: set[str], samples: dict[str, Sample], most: float, least: float
) -> None:
    health, began = connection.health, time.monotonic()
    while not health.up and health.detail == Health().detail:
        if time.monotonic() - began > _CONNECT:
            health.detail = f"no answer in {_CONNECT} s; check the url, the network and the firewall"
        await asyncio.sleep(_POLL)

    def known(tag: str) -> bool:
        problem = health.problems.get(tag, "")
        # A Sparkplug node's tags have a problem until it has answered the request for its birth.
        return tag in samples or bool(problem and not is_awaited(problem) and "has sent no birth" not in problem)

    began = time.monotonic()
    while health.up and (spent := time.monotonic() - began) < most and (spent < least or not all(map(known, expected))):
        await asyncio.sleep(_POLL)
