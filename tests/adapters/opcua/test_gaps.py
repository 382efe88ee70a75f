"""Restarts, history from before a period, and servers in trouble."""

import asyncio
import time

from tagcast.adapters.opcua import read_history
from tagcast.reasons.connections import LinkState
from tagcast.times import DAY, HOUR, MINUTE
from tagcast.wording import describe
from tests.support.opcua import Watched, connection, in_loop, now, until, wiring

START = 1710115200000


@in_loop
async def test_under_the_data_clock_a_restart_passes_through_the_gap_in_time_order(plc, tmp_path):
    tags = ["d.a", "d.b", "d.setpoint", "d.unrecorded", "d.lab"]
    for name in tags:
        plc.add(name, history=name != "d.unrecorded", time=START - DAY)
    minutes = range(60)
    for name in ("d.a", "d.b", "d.unrecorded"):
        plc.set(name, *minutes, times=[START + minute * MINUTE for minute in minutes])
    plc.set("d.lab", 1, 2, 3, times=[START + minute * MINUTE for minute in (0, 20, 40)])
    stop = START + 10 * MINUTE + 1
    settings = {"stamped": frozenset({"d.lab"}), "lateness": {"d.lab": 15 * MINUTE}, "data_clock": True}
    async with Watched(connection(plc.url), tmp_path, tags, stopped_at=stop, **settings) as client:
        await until(lambda: len(client.values("d.unrecorded")) == 2)
    assert client.values("d.a") == client.values("d.b") == list(range(10, 60))
    assert client.values("d.setpoint") == [0]
    assert client.values("d.unrecorded") == [None, 59]
    stamps = [each.time for each in client.samples if each.time and each.tag != "d.lab"]
    assert stamps == sorted(stamps)
    assert not client.of("d.a", "historical")
    place = client.samples.index(next(each for each in client.of("d.lab") if each.value == 2))
    assert client.samples[place - 1].time == START + 35 * MINUTE


@in_loop
async def test_training_takes_the_value_that_a_setpoint_had_when_the_period_began(plc, tmp_path):
    start = now() - DAY
    for name in ("t.steady", "t.moved", "t.flow", "t.lab"):
        plc.add(name, history=True, time=start - 40 * DAY)
    for name in ("t.steady", "t.moved", "t.lab"):
        plc.set(name, *range(1, 16), times=[start - days * DAY for days in range(15, 0, -1)])
    plc.set("t.moved", 16, times=[start + 5 * HOUR])
    plc.set("t.flow", 1, 2, times=[start + HOUR, start + 2 * HOUR])
    plc.set("t.lab", 20, times=[start + 3 * HOUR])
    wired = wiring(tmp_path, ["t.steady", "t.moved", "t.flow", "t.lab"], stamped=frozenset({"t.lab"}))
    found = await read_history(connection(plc.url), wired, start, now())
    points = {tag: list(zip((each.times - start) / HOUR, each.values, strict=True)) for tag, each in found.items()}
    assert points == {
        "t.steady": [(1, 15)],
        "t.moved": [(1, 15), (5, 16)],
        "t.flow": [(1, 1), (2, 2)],
        "t.lab": [(3, 20)],
    }


@in_loop
async def test_healthy_tags_go_on_while_the_server_has_trouble_with_other_sources(plc, tmp_path):
    plc.add("c.fine", value=1)
    plc.add("c.hit", value=1)
    async with Watched(connection(plc.url), tmp_path, ["c.fine", "c.hit"]) as client:
        await client.sees("c.hit", 1)
        try:
            plc.state("CommunicationFault")
            plc.set("c.hit", 1, status="BadNoCommunication")
            await until(lambda: client.health.state.code == LinkState.SOURCES_FAILING)
            plc.set("c.fine", 2)
            await client.sees("c.fine", 2)
        finally:
            plc.state("Running")
        await until(lambda: client.health.state.code == LinkState.CONNECTED)
    assert (client.values("c.fine"), client.values("c.hit")) == ([1, 2], [1, None])
    assert "BadNoCommunication" in describe(client.health.problems["c.hit"])


@in_loop
async def test_an_intake_that_falls_behind_says_so(plc, tmp_path):
    plc.add("l.value", value=1)
    async with Watched(connection(plc.url, timeout="5s"), tmp_path, ["l.value"]) as client:
        await client.sees("l.value", 1)
        await client.up()
        await asyncio.sleep(0)
        before = now()
        time.sleep(3.1)  # as a loop does that has too many values to decode
        await until(lambda: client.health.swamped_at > before)
