"""Connects as the service would, but only to look: it writes no output, heartbeat or status, and has no store."""

import asyncio
import time
from copy import deepcopy
from dataclasses import dataclass, field, replace

from tagcast.adapters.base import Connection, Health, Outlet, Wiring
from tagcast.adapters.registry import driver_for
from tagcast.adapters.wiring import wire
from tagcast.config import Output, Plant
from tagcast.config.connection import Capability
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import UNSETTLED, LinkState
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
    outputs: dict[str, Reason | None] = field(default_factory=dict)  # what is wrong with each that could be tested


async def visit_plant(plant: Plant, wait: int) -> list[Visit]:
    """Each connection that the sensors use. A silent tag gets `wait` milliseconds, from when its link is up."""
    # `wire` stops at a tag with no source. Here the others are still worth a look.
    nowhere = {"source": "?" + "".join(plant.connections)}
    tags = {name: tag if tag.source else tag.model_copy(update=nowhere) for name, tag in plant.tags.items()}
    wirings = wire(plant.model_copy(update={"tags": tags}), lambda _: None, instance="check")
    visits = [Visit(replace(wiring, checking=True)) for wiring in wirings]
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
        if sample.is_current:
            samples[sample.tag] = sample

    driver = driver_for(config)
    try:
        driver.open(config, wiring)  # never run, but it refuses what the service would refuse at its start
        connection = driver.open(config, replace(wiring, deliver=keep))
    except UserError as error:
        visit.health.state = Reason(LinkState.DOWN, detail=str(error))
        return
    # A source that vouches for silence has told of every tag that it has. Another may say nothing about a lab.
    vouches = config.can(Capability.VOUCHES_FOR_SILENCE)
    expected = set(wiring.tags) - (set() if vouches else may_be_silent(plant))
    task = asyncio.create_task(connection.run())
    try:
        await _listen(connection, expected, samples, wait / SECOND, 0 if vouches else _RETAINED)
        visit.health, visit.samples = deepcopy(connection.health), samples.copy()
    finally:
        task.cancel()
        await asyncio.wait([task])
    if visit.health.up:
        looped = [Outlet(Output(to=wiring.name, node=node), "") for node in loop_setpoints(plant, wiring.name)]
        # After the first session has closed, as a PLC has few.
        visit.outputs = await driver.probe_outputs(config, replace(wiring, outlets=[*wiring.outlets, *looped]))


async def _listen(
    connection: Connection, expected: set[str], samples: dict[str, Sample], most: float, least: float
) -> None:
    health, began = connection.health, time.monotonic()
    while not health.has_tried:
        if time.monotonic() - began > _CONNECT:
            cause = f"no answer in {_CONNECT} s; check the url, the network and the firewall"
            health.state = Reason(LinkState.DOWN, detail=cause)
        await asyncio.sleep(_POLL)

    def known(tag: str) -> bool:
        problem = health.problems.get(tag)
        return tag in samples or (problem is not None and problem.code not in UNSETTLED)

    began = time.monotonic()
    while health.up:
        spent = time.monotonic() - began
        if spent >= most or (spent >= least and all(map(known, expected))):
            break
        await asyncio.sleep(_POLL)
