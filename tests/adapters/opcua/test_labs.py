"""Each lab result counts once: through bad spells, polls, outages and restarts."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.adapters.base import Companion
from tagcast.adapters.opcua.repeats import Point, join
from tagcast.config import SensorConfig
from tagcast.streamer.labs.assembler import LabAssembler
from tagcast.times import DAY, HOUR, MINUTE
from tests.support.opcua import Watched, cable_to, connection, in_loop, now, until

WAITING = "BadWaitingForInitialData"


def watch(url, folder, lab, *more, **settings):
    return Watched(connection(url), folder, [lab, *more], stamped=frozenset({lab, *more}), **settings)


def results(*clients, **keys):
    """What the core makes of all that was delivered, by sample time. It is told that every equal value is new."""
    lab = clients[0].lab
    keys = {"lab_stamp": "sampled", "lab_delay": "1h", "every": "1min", "lab_repeats": "new"} | keys
    assembler = LabAssembler("y", SensorConfig(lab=lab, inputs=["a"], **keys), Counter())
    found = [result for client in clients for sample in client.samples for result in assembler.take(sample, now())]
    found += assembler.complete(now() + HOUR)
    return sorted({(result.heat or result.sampled, result.value) for result in found})


def add_lab(plc, name, *points, history=True, **keys):
    """Points are (time, value), or (time, value, status)."""
    plc.add(name, history=history, status=WAITING, time=now() - 30 * DAY, **keys)
    for point in points:
        write(plc, name, *point)


def write(plc, name, time, value, status="Good"):
    plc.set(name, value, status=status, times=[time])


async def settled(client):
    await until(lambda: client.health.up and not any(node.fresh or node.gap for node in client._nodes))


@in_loop
async def test_a_value_that_returns_from_bad_is_the_same_result(plc, tmp_path):
    start = now() - 9 * HOUR
    add_lab(plc, "blink", history=False)
    async with watch(plc.url, tmp_path, "blink") as client:
        await client.sees("blink", None)
        script = [
            (9.6, "Good"),
            (9.6, "BadCommunicationError"),
            (9.6, "Good"),
            (9.6, "Good"),
            (0, WAITING),
            (9.7, "Good"),
        ]
        for hour, step in enumerate(script):
            write(plc, "blink", start + hour * HOUR, *step)
        await client.sees("blink", 9.7)
    assert client.values("blink") == [None, 9.6, None, 9.6, 9.6, None, 9.7]
    assert results(client) == [(start, 9.6), (start + 3 * HOUR, 9.6), (start + 5 * HOUR, 9.7)]


@in_loop
async def test_a_gateway_that_starts_with_no_value_brings_no_new_result(plc, tmp_path):
    start = now() - 9 * HOUR
    add_lab(plc, "boot", (start, 9.6), history=False)
    async with watch(plc.url, tmp_path, "boot") as first:
        await first.sees("boot", 9.6)
    write(plc, "boot", start + HOUR, 0, WAITING)
    async with watch(plc.url, tmp_path, "boot", stopped_at=now()) as second:
        await second.sees("boot", None)
        write(plc, "boot", start + 2 * HOUR, 9.6)
        await second.sees("boot", 9.6)
    assert results(first, second) == [(start, 9.6)]


@in_loop
async def test_a_quick_repeat_that_no_poll_follows_is_a_result(plc, tmp_path):
    start = now() - HOUR
    add_lab(plc, "twice", (start, 4))
    async with watch(plc.url, tmp_path, "twice") as client:
        await client.sees("twice", 4)
        write(plc, "twice", start + 100, 4)
        await until(lambda: client.values("twice") == [4, 4])
    assert results(client) == [(start, 4), (start + 100, 4)]


@pytest.mark.parametrize(
    ("name", "hidden", "expected"),
    [
        ("back-again", [(1, 6), (2, 5)], [(1, 6), (2, 5)]),
        ("equal", [(1, 5), (2, 6)], [(1, 5), (2, 6)]),
        ("very-late", [(-15, 7), (2, 6)], [(-15, 7), (2, 6)]),
        ("bad-spell", [(1, 6), (2, 6, "BadSensorFailure"), (3, 6)], [(1, 6)]),
        ("polls", [(1 + poll / 3600, 6) for poll in range(9)], [(1, 6)]),
    ],
)
@in_loop
async def test_what_came_while_tagcast_was_down_counts_once(plc, tmp_path, name, hidden, expected):
    stop = now() - 5 * HOUR
    add_lab(plc, name, (stop - 3 * DAY, 4), (stop - HOUR, 5))
    async with watch(plc.url, tmp_path, name) as first:
        await first.sees(name, 5)
    for hours, *rest in hidden:
        write(plc, name, round(stop + hours * HOUR), *rest)
    async with watch(plc.url, tmp_path, name, stopped_at=stop, lateness={name: HOUR}) as second:
        await settled(second)
    assert results(first, second) == sorted([(stop - HOUR, 5), *((stop + hours * HOUR, v) for hours, v in expected)])


@pytest.mark.parametrize("key", ["lab_heat", "lab_time"])
@in_loop
async def test_results_from_history_keep_their_own_heat_or_sample_time(plc, tmp_path, key):
    stop, lab, other = now() - 5 * HOUR, f"{key}.value", f"{key}.id"
    ids = [f"H{n}" if key == "lab_heat" else stop + n * HOUR - 30 * MINUTE for n in range(5)]
    add_lab(plc, lab)
    add_lab(plc, other, type="String" if key == "lab_heat" else "DateTime", value=ids[0])
    values = [5, 6, 6, 7, 8]
    for hour, (value, identity) in enumerate(zip(values, ids, strict=True)):
        write(plc, lab, stop + hour * HOUR, value)
        write(plc, other, stop + hour * HOUR + (-1) ** hour * 40, identity)
    companions = {lab: Companion(other, key == "lab_heat")}
    async with watch(plc.url, tmp_path, lab, other, stopped_at=stop, companions=companions) as client:
        await settled(client)
    keys = {"heat": "heat", "every": None} if key == "lab_heat" else {"lab_stamp": "companion"}
    assert results(client, **{key: other}, **keys) == list(zip(ids, values, strict=True))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-5000, 5000)), max_size=12), st.sampled_from([0, 40 * MINUTE]))
def test_a_value_is_never_joined_to_another_results_companion(written, offset):
    written = [(-1, 0), *written]
    values = [Point(n * HOUR + jitter - offset, value) for n, (value, jitter) in enumerate(written)]
    rows = [(point.value, heat) for point, heat in join(values, [Point(n * HOUR, n) for n in range(len(written))])]
    truth = [(value, n) for n, (value, _) in enumerate(written)]
    assert set(rows) <= set(truth) if offset else rows == truth


@in_loop
async def test_a_restart_in_the_middle_of_an_outage_does_not_forget_it(plc, tmp_path):
    stop = now() - 4 * DAY
    add_lab(plc, "weekend", (stop - HOUR, 5), (stop + HOUR, 6), (stop + 3 * DAY, 7))
    stored = []
    async with cable_to(plc) as cable:
        cable.cut()
        async with watch(cable.url, tmp_path, "weekend", stopped_at=stop) as client:
            await until(lambda: client.health.has_tried)
        cable.state = "whole"
        for remembered in (True, True, False):  # the first is killed before its results are on disk
            async with watch(cable.url, tmp_path, "weekend", stopped_at=now(), when_stored=stored.append) as client:
                count = len(stored)
                await until(lambda count=count: len(stored) > count)
            assert (6 in client.values("weekend")) == remembered
            if len(stored) == 2:
                stored[-1]()
