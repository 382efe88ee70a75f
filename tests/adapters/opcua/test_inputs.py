import asyncio

import pytest

from tagcast.wording import describe
from tests.support.opcua import (
    Plc,
    Watched,
    cable_to,
    connection,
    forecast,
    free_port,
    in_loop,
    node,
    now,
    outlet,
    until,
)


@in_loop
async def test_each_type_comes_as_a_float_or_text(plc, tmp_path):
    given = {"Float": 1.5, "Int16": -5, "Boolean": True, "String": "H17", "DateTime": 1710115200000, "ByteString": "ab"}
    for kind, value in given.items():
        plc.add(kind, type=kind, value=value)
    plc.add("array", value=[1, 2])
    tags = {name: node(name) for name in [*given, "array"]} | {"twin": node("Float")}
    async with Watched(connection(plc.url), tmp_path, tags) as client:
        await until(lambda: len(client.samples) == len(tags) and client.health.up)
    expected = given | {"ByteString": None, "array": None, "twin": 1.5}
    assert {tag: client.values(tag, "initial") for tag in tags} == {tag: [value] for tag, value in expected.items()}
    assert {type(sample.value) for sample in client.samples} == {float, str}
    assert client.health.counts["malformed"] == 2
    assert "array" in describe(client.health.problems["array"])
    assert abs(client.health.skew) < 10_000


@pytest.mark.parametrize("status", ["BadSensorFailure", "UncertainLastUsableValue"])
@in_loop
async def test_a_number_with_a_bad_status_is_no_number(plc, tmp_path, status):
    plc.add(status)
    plc.set(status, 1, times=[5000])
    async with Watched(connection(plc.url), tmp_path, [status]) as client:
        await client.sees(status, 1)
        plc.set(status, 42, status=status, times=[5000])
        await client.sees(status, None)
        assert status in describe(client.health.problems[status])
        assert client.samples[-1].time is None  # under the old stamp it would pass for old news
        plc.set(status, 2)
        await client.sees(status, 2)
        assert not client.health.problems


@pytest.mark.parametrize(
    ("limits", "unread"), [({}, 0), ({"maxSubscriptionsPerSession": 2}, 7), ({"maxMonitoredItems": 28}, 3)]
)
@in_loop
async def test_tags_that_do_not_fit_one_subscription_go_into_others(plc_folder, tmp_path, limits, unread):
    tags = [*(f"tag{number}" for number in range(30)), "lab"]
    with Plc(plc_folder, maxMonitoredItemsPerSubscription=12, **limits) as plc:
        for name in tags:
            plc.add(name, value=7)
        async with Watched(connection(plc.url), tmp_path, tags, stamped=frozenset({"lab"})) as client:
            await client.up()
            read = [name for name in tags if name not in client.health.problems]
            assert (len(read), "lab" in read) == (len(tags) - unread, True)
            assert all("cannot watch more" in describe(why) for why in client.health.problems.values())
            for value in (8, 9):
                for name in read:
                    plc.set(name, value)
                await until(lambda value=value: all(client.values(name)[-1:] == [value] for name in read))
            assert client.health.counts["reconnects"] == 0


@in_loop
async def test_many_tags_go_in_batches_and_missing_ones_are_named_and_retried(plc, tmp_path):
    tags = {f"many{i}": node(f"many{i}") for i in range(25)}
    for name in tags:
        plc.add(name, value=7)
    late = {"late": node("late"), "elsewhere": "nsu=urn:late;s=x"}
    async with Watched(connection(plc.url), tmp_path, late | tags) as client:
        await until(lambda: all(client.values(name) == [7] for name in tags))
        assert "no such node" in describe(client.health.problems["late"])
        assert "no namespace urn:late" in describe(client.health.problems["elsewhere"])
        plc.add("late", value=1)
        plc.add("x", uri="urn:late", value=2)
        await client.sees("late", 1)
        await client.sees("elsewhere", 2)
        assert [(one.time is None, one.kind) for one in client.of("late")] == [(True, "live"), (False, "initial")]
        assert not client.health.problems

        plc.remove("late")
        await client.sees("late", None)
        plc.add("late", value=3)
        await client.sees("late", 3)
        assert client.health.counts["reconnects"] == 0


@in_loop
async def test_every_change_between_two_deliveries_arrives(plc, tmp_path):
    plc.add("burst")
    async with Watched(connection(plc.url, sampling="0s"), tmp_path, ["burst"]) as client:
        await client.sees("burst", 0)
        plc.set("burst", *range(1, 41))
        await client.sees("burst", 40)
    assert client.values("burst") == list(range(41))
    assert client.health.counts["overflows"] == client.health.swamped_at == 0


@in_loop
async def test_an_overflow_is_counted_and_told(plc, tmp_path):
    plc.add("flood")
    async with Watched(connection(plc.url, sampling="0s", queue_size=5), tmp_path, ["flood"]) as client:
        await client.sees("flood", 0)
        plc.set("flood", *range(1, 41))
        await client.sees("flood", 40)
    assert client.values("flood") == [0, 36, 37, 38, 39, 40]
    assert client.health.counts["overflows"] == 1
    assert client.health.swamped_at > now() - 60_000


@in_loop
async def test_an_equal_lab_result_arrives_but_restamping_at_each_poll_stops(plc, tmp_path):
    plc.add("lab")
    plc.add("polled")
    hours = [now() - hour * 3_600_000 for hour in range(6, 0, -1)]
    tags = ["lab", "polled"]
    async with Watched(connection(plc.url), tmp_path, tags, stamped=frozenset(tags)) as client:
        await client.sees("polled", 0)
        plc.set("lab", *[78.5] * 6, times=hours)
        plc.set("polled", *[0] * 20, 1, times=[now() + 1000 * poll for poll in range(1, 22)])
        await client.sees("polled", 1)
    assert [sample.time for sample in client.of("lab", "live")] == hours
    assert client.values("polled", "live") == [1]
    assert client.health.counts["restamped"] == 20


@in_loop
async def test_a_cut_cable_is_told_and_its_gap_filled_from_history(plc, tmp_path):
    start = now() - 600_000
    for name in ("flow", "assay"):
        plc.add(name, history=True)
        plc.set(name, 1, times=[start])
    plc.add("unrecorded", value=5)
    tags = ["flow", "assay", "unrecorded"]
    async with (
        cable_to(plc) as cable,
        Watched(connection(cable.url), tmp_path, tags, stamped=frozenset({"assay"})) as client,
    ):
        await client.sees("assay", 1)
        plc.set("assay", 2, times=[start + 20_000])
        await client.sees("assay", 2)
        cable.cut()
        await until(lambda: not client.health.up)
        assert [(client.of(tag)[-1].time, client.values(tag)[-1]) for tag in tags] == [(None, None)] * 3
        plc.set("flow", *range(2, 32), times=[start + 1000 * i for i in range(2, 32)])
        plc.set("assay", 3, 4, 5, times=[start + 10_000, start + 40_000, start + 30_000])  # not in sampling order
        plc.set("unrecorded", 6, 7)
        cable.state = "whole"
        await until(lambda: client.health.counts["gaps_unfilled"] == 1 and len(client.of("assay", "initial")) == 2)
    assert client.values("flow", "initial") == [1, 31]
    assert client.values("flow", "historical") == list(range(2, 31))
    assert client.values("assay", "initial") == [1, 5]
    assert [value for value in client.values("assay", "historical") if value not in (0, 1)] == [3, 5, 4]
    assert client.values("unrecorded") == [5, None, 7]
    assert client.health.counts["reconnects"] == 1


@in_loop
async def test_a_cable_that_goes_silent_is_noticed(plc, tmp_path):
    plc.add("silent", value=1)
    async with cable_to(plc) as cable, Watched(connection(cable.url, timeout="2s"), tmp_path, ["silent"]) as client:
        await client.sees("silent", 1)
        cable.state = "swallowing"
        await client.sees("silent", None)
        assert not client.health.up
        cable.state = "whole"
        await client.sees("silent", 1)


@in_loop
async def test_a_slow_link_with_a_steady_tag_stays_up(plc, tmp_path):
    plc.add("steady", value=1)
    async with cable_to(plc) as cable, Watched(connection(cable.url), tmp_path, ["steady"]) as client:
        await client.sees("steady", 1)
        cable.delay = 1.4
        await asyncio.sleep(4)
        cable.delay = 0
        assert client.health.up
        assert client.values("steady") == [1]


@in_loop
async def test_a_dead_subscription_on_a_live_session_is_replaced(plc, tmp_path):
    plc.add("dead", value=1)
    async with Watched(connection(plc.url, timeout="2s"), tmp_path, ["dead"]) as client:
        await client.sees("dead", 1)
        plc.silence()
        plc.set("dead", 2)
        await client.sees("dead", 2)
    assert client.values("dead")[-2:] == [None, 2]


@in_loop
async def test_it_starts_with_the_server_down_and_follows_moved_namespaces(plc_folder, tmp_path):
    port, out = free_port(), outlet(node="out")
    tags = {"by_uri": node("temp"), "by_index": "ns=2;s=temp"}
    async with Watched(connection(f"opc.tcp://127.0.0.1:{port}"), tmp_path, tags, [out]) as client:
        await until(lambda: "nothing listens" in client.health.detail)
        for value, namespaces in enumerate([("urn:plant", "urn:other"), ("urn:other", "urn:plant")]):
            with Plc(plc_folder, port, namespaces) as plc:
                for name in ("temp", "out"):
                    plc.add(name, value=value)
                    plc.add(name, uri="urn:other", value=-99)
                await client.sees("by_uri", value)
                await client.sees("by_index", value)
                await client.up()
                client.publish(out, forecast(2.5))
                await until(lambda plc=plc: plc.get("out") == [2.5, "Good"])
                assert plc.get("out", uri="urn:other") == [-99, "Good"]
            await until(lambda: not client.health.up)
    assert client.values("by_uri") == client.values("by_index") == [0, None, 1, None]
