import random
from dataclasses import replace

import pytest

from tagcast.events import STATUSES, Advice
from tagcast.wording import describe
from tests.support.opcua import Watched, cable_to, connection, forecast, in_loop, node, now, outlet, until


async def shows(plc, name, value=..., status="Good"):
    await until(lambda: (held := plc.get(name))[1] == status and value in (..., held[0]))


def written(plc, name):
    return [value for target, value, status in plc.writes() if target == name and status == "Good"]


@pytest.mark.parametrize(("kind", "lands"), [("Float", 41.75), ("Double", 41.75), ("Int16", 42), ("UInt32", 42)])
@in_loop
async def test_a_value_is_written_in_the_nodes_type_with_no_stamp(plc, tmp_path, kind, lands):
    name = f"typed{kind}"
    plc.add(name, type=kind, quirk="values-only")
    out = outlet(node=name, fail_value=9999)
    async with Watched(connection(plc.url), tmp_path, outlets=[out]) as client:
        await client.up()
        assert plc.get(name) == [9999, "Good"]
        client.publish(out, forecast(41.75))
        await shows(plc, name, lands)
        assert not client.health.problems
    assert plc.get(name) == [9999, "Good"]


@in_loop
async def test_a_lone_node_gets_only_good_values_that_fit_and_are_current(plc, tmp_path):
    plc.add("lone", type="Int16", value=7)
    out = outlet(node="lone")
    async with Watched(connection(plc.url), tmp_path, outlets=[out]) as client:
        await client.up()
        assert plc.get("lone")[1] == "BadNoData"
        unfit = [forecast(5, "uncertain"), forecast(None, "bad"), forecast(6, life=-1), forecast(4e4)]
        for message in unfit:
            client.publish(out, forecast(1))
            await shows(plc, "lone", 1)
            assert not client.health.problems
            client.publish(out, message)
            await shows(plc, "lone", status="BadNoData")
        assert "does not fit" in describe(client.health.problems[node("lone")])
        client.publish(out, forecast(2, life=2000))
        await until(lambda: 2 in written(plc, "lone"))
        await shows(plc, "lone", status="BadNoData")
        assert client.health.counts["expired"] == 1
        client.publish(out, forecast(3))
        await shows(plc, "lone", 3)
    assert plc.get("lone")[1] == "BadNoData"


@in_loop
async def test_the_chance_of_off_spec_is_never_rounded_or_left_in_place(plc, tmp_path):
    for name, kind in (("risky", "Double"), ("risky.chance", "Float"), ("whole", "Double"), ("whole.chance", "Int16")):
        plc.add(name, type=kind, value=7)
    out, whole = (outlet(node=name, off_spec_node=f"{name}.chance") for name in ("risky", "whole"))
    async with Watched(connection(plc.url), tmp_path, outlets=[out, whole]) as client:
        await client.up()
        for each in (whole, out):
            client.publish(each, replace(forecast(2), off_spec=0.25))
        await shows(plc, "risky.chance", 0.25)
        assert plc.get("whole.chance")[0] == 7
        assert "needs a Float" in describe(client.health.problems[node("whole.chance")])
        client.publish(out, forecast(3))
        await shows(plc, "risky.chance", status="BadNoData")
        assert plc.get("risky") == [3, "Good"]


@pytest.mark.parametrize("kind", ["Boolean", "Int16"])
@in_loop
async def test_sample_due_is_written_also_without_a_value_and_ends_with_the_session(plc, tmp_path, kind):
    plc.add(f"due{kind}", type="Double", value=7)
    plc.add(f"due{kind}.mark", type=kind, value=False if kind == "Boolean" else 0)
    out = outlet(node=f"due{kind}", sample_due_node=f"due{kind}.mark")
    async with Watched(connection(plc.url), tmp_path, outlets=[out]) as client:
        await client.up()
        for due in (True, False, True):
            client.publish(out, replace(forecast(None, "bad"), sample_due=due))
            await shows(plc, f"due{kind}.mark", due)
    assert not plc.get(f"due{kind}.mark")[0]


@pytest.mark.parametrize("quirk", ["values-only", "drops-status"])
@in_loop
async def test_an_output_that_cannot_show_bad_is_named_and_keeps_its_number(plc, tmp_path, quirk):
    for name in (quirk, f"{quirk}2", f"{quirk}.status"):
        plc.add(name, value=7, quirk=quirk)
    alone, accompanied = outlet(node=quirk), outlet(node=f"{quirk}2", status_node=f"{quirk}.status")
    async with Watched(connection(plc.url), tmp_path, outlets=[alone, accompanied]) as client:
        await client.up()
        assert plc.get(quirk) == [7, "Good"]
        assert list(client.health.problems) == [node(quirk)]
        client.publish(alone, forecast(1))
        await until(lambda: client.health.counts["written"] > 1 and plc.get(quirk)[0] == 1)
        assert "add a status_node or a fail_value" in describe(client.health.problems[node(quirk)])


@in_loop
async def test_a_reader_never_sees_a_worse_value_than_its_status_says(plc, tmp_path):
    names = {"node": "seq", "lower_node": "seq.low", "upper_node": "seq.high", "status_node": "seq.status"}
    for name in names.values():
        plc.add(name, value=0)
    out = outlet(fail_value=-99, **names)
    ranks = random.Random(1).choices(range(3), k=150)
    plc.writes()
    async with Watched(connection(plc.url), tmp_path, outlets=[out], data_clock=True) as client:
        await client.up()
        for tick, rank in enumerate(ranks):
            client.publish(out, forecast(None if rank == 2 else tick * 10, STATUSES[rank], life=-1))
    writes, held = plc.writes(), {}
    assert writes[0][:2] == ["seq.status", 2]
    for name, value, _ in writes:
        held[name] = value
        shown = [
            2 if number == -99 else ranks[round(number / 10)] for key, number in held.items() if "status" not in key
        ]
        assert max(shown, default=0) <= held["seq.status"]
    assert [value for name, value, _ in writes if name == "seq" and value != -99] == [
        tick * 10 for tick, rank in enumerate(ranks) if rank < 2
    ]
    assert held == {"seq.status": 2, "seq": -99, "seq.low": -99, "seq.high": -99}


@in_loop
async def test_refused_writes_are_reported_and_never_leave_a_good_status(plc, tmp_path):
    plc.add("guarded")
    plc.add("guarded.status", type="Byte")
    out = outlet(node="guarded", status_node="guarded.status")
    async with Watched(connection(plc.url), tmp_path, outlets=[out]) as client:
        await client.up()
        client.publish(out, forecast(1))
        await shows(plc, "guarded.status", 0)
        plc.quirk("guarded", quirk="refuses")
        client.publish(out, forecast(2))
        await shows(plc, "guarded.status", 2)
        assert "BadUserAccessDenied" in describe(client.health.problems[node("guarded")])
        plc.quirk("guarded", quirk=None)
        client.publish(out, forecast(3))
        await shows(plc, "guarded.status", 0)
        assert not client.health.problems

        plc.quirk("guarded.status", quirk="refuses")  # stuck at good
        client.publish(out, forecast(4, "uncertain"))
        await shows(plc, "guarded", status="BadNoData")
        assert 4 not in written(plc, "guarded")
        assert list(client.health.problems) == [node("guarded.status")]


@in_loop
async def test_a_refused_mark_is_tried_again_with_no_new_message(plc, tmp_path):
    for name in ("again", "again2"):
        plc.add(name, value=7, quirk="refuses")
    outlets = [outlet(node="again"), outlet(node="again2", fail_value=-1)]
    async with Watched(connection(plc.url), tmp_path, outlets=outlets) as client:
        await client.up()
        assert len(client.health.problems) == 2
        for name in ("again", "again2"):
            plc.quirk(name, quirk=None)
        await shows(plc, "again", status="BadNoData")
        await shows(plc, "again2", -1)
        await until(lambda: not client.health.problems)


@in_loop
async def test_horizons_and_advice_reach_their_own_nodes_and_a_late_node_is_found(plc, tmp_path):
    plc.add("ahead")
    ahead, advised = outlet("1h", node="ahead"), replace(outlet(node="advised"), advised_tag="lime")
    advice = Advice(now(), "basicity", "lime", 9.2, 9.4, "good", (), "", now() + 600_000)
    async with Watched(connection(plc.url), tmp_path, outlets=[ahead, advised]) as client:
        await client.up()
        assert "no such node" in describe(client.health.problems[node("advised")])
        client.publish(ahead, forecast(2, horizon=3_600_000))
        client.publish(ahead, forecast(1))
        client.publish(advised, advice)
        await shows(plc, "ahead", 2)
        plc.add("advised")
        await shows(plc, "advised", 9.4)
        client.publish(advised, replace(advice, advised=None, status="bad"))
        await shows(plc, "advised", status="BadNoData")
        assert not client.health.problems


@in_loop
async def test_nothing_piles_up_or_lands_late_and_a_reconnect_marks_again(plc, tmp_path):
    plc.add("piled")
    out = outlet(node="piled")
    async with cable_to(plc) as cable, Watched(connection(cable.url), tmp_path, outlets=[out]) as client:
        await client.up()
        for value in range(1000):
            client.publish(out, forecast(value))
        await shows(plc, "piled", 999)
        cable.cut()
        await until(lambda: not client.health.up)
        client.publish(out, forecast(-1))
        cable.state = "whole"
        await client.up()
        assert plc.get("piled")[1] == "BadNoData"
    assert written(plc, "piled") == [999]
    assert client.health.counts["dropped"] == 1000


@in_loop
async def test_the_heartbeat_rises_and_wraps(plc, tmp_path):
    plc.add("beat", type="SByte")
    beats = []
    async with Watched(connection(plc.url, heartbeat=node("beat"), heartbeat_every="1ms"), tmp_path):
        await until(lambda: beats.extend(written(plc, "beat")) or len(beats) >= 130)
    assert beats[:130] == [*range(1, 128), 0, 1, 2]


@in_loop
async def test_a_move_returns_what_the_node_then_holds(plc, tmp_path):
    plc.add("setpoint", quirk="clamps")
    plc.add("locked", writable=False)
    plc.add("narrow", type="Byte")
    client = Watched(connection(plc.url), tmp_path, ["setpoint", "locked", "narrow"])
    with pytest.raises(ConnectionError, match="not connected"):
        await client.move("setpoint", 1)
    async with client:
        await client.up()
        assert await client.move("setpoint", 9.4) == 9.4
        assert await client.move("setpoint", 12) == 10
        plc.quirk("setpoint", quirk="refuses")
        for tag, cause in {"setpoint": "lacks the right", "locked": "read-only", "narrow": "does not fit"}.items():
            with pytest.raises(ConnectionError, match=cause):
                await client.move(tag, 300)
