import pytest

from tagcast.adapters.opcua import FoundVariable, browse, probe_outputs, read_history
from tagcast.errors import UserError
from tagcast.wording import describe
from tests.support.opcua import connection, free_port, in_loop, node, now, outlet, wiring


@in_loop
async def test_probing_names_each_fault_and_writes_nothing(plc, tmp_path):
    plc.add("p.fine", type="Float")
    plc.add("p.locked", writable=False)
    plc.add("p.text", type="String", value="")
    plc.add("p.array", value=[1, 2])
    plc.add("p.byte", type="Byte")
    plc.add("p.beat", type="Boolean", value=False)
    outlets = [
        outlet(node="p.fine", status_node="p.locked", lower_node="p.text", upper_node="p.array"),
        outlet(node="p.byte", status_node="p.absent", fail_value=-1),
    ]
    plc.writes()
    found = await probe_outputs(connection(plc.url, heartbeat=node("p.beat")), wiring(tmp_path, outlets=outlets))
    assert (found.pop(node("p.fine")), found.pop(node("p.beat"))) == (None, None)
    causes = {"locked": "read-only", "text": "String", "array": "Double[]", "byte": "fail_value", "absent": "no such"}
    assert len(found) == len(causes)
    for name, cause in causes.items():
        assert cause in describe(found[node(f"p.{name}")])
    assert plc.writes() == []


@in_loop
async def test_browsing_gives_ids_ready_to_paste_and_stops_at_the_limit(plc, tmp_path):
    plc.add("Ofen;Tür", uri="urn:a;b%", type="Float", value=71.4, writable=False)
    plc.add("b.broken")
    plc.set("b.broken", 42, status="BadSensorFailure")
    found = {one.path: one for one in await browse(plc.url, None, tmp_path, 1000)}
    address = "nsu=urn:a%3Bb%25;s=Ofen;Tür"
    assert found["Ofen;Tür"] == FoundVariable("Ofen;Tür", address, "Float", "71.4", False)
    assert found["b.broken"].value == "(BadSensorFailure)"
    assert not any(path.startswith("Server") for path in found)
    assert "read-only" in describe(
        (await probe_outputs(connection(plc.url, heartbeat=address), wiring(tmp_path)))[address]
    )
    assert len(await browse(plc.url, None, tmp_path, 1)) == 1


@in_loop
async def test_history_comes_with_its_text_and_bad_samples(plc, tmp_path):
    start = now() - 3_600_000
    plc.add("h.heat", type="String", value="", history=True)
    plc.add("h.flow", history=True)
    plc.add("h.none")
    plc.set("h.heat", "H1", "H2", times=[start, start + 1000])
    plc.set("h.flow", 1, times=[start])
    plc.set("h.flow", 42, status="BadSensorFailure", times=[start + 1000])
    series = await read_history(connection(plc.url), wiring(tmp_path, ["h.heat", "h.flow"]), start, start + 1000)
    assert series["h.heat"].labels == ["H1", "H2"]
    assert series["h.flow"].times.tolist() == [start, start + 1000]
    assert series["h.flow"].values.tolist() == pytest.approx([1, float("nan")], nan_ok=True)
    with pytest.raises(UserError, match=r"history of h\.none.*keeps no history"):
        await read_history(connection(plc.url), wiring(tmp_path, ["h.none"]), start, start + 1000)


@in_loop
async def test_a_server_that_is_down_is_the_users_to_mend(tmp_path):
    config = connection(f"opc.tcp://127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match="nothing listens"):
        await browse(config.url, None, tmp_path, 10)
    with pytest.raises(UserError, match="nothing listens"):
        await read_history(config, wiring(tmp_path, ["a"]), 0, 1)
    assert "nothing listens" in describe(
        (await probe_outputs(config, wiring(tmp_path, outlets=[outlet(node="a")])))[node("a")]
    )
