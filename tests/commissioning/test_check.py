import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tagcast.adapters.sparkplug import codec
from tagcast.config.write import toml_table
from tagcast.store import Store
from tagcast.times import HOUR, format_time
from tests.support.commands import tagcast
from tests.support.mosquitto import free_port
from tests.support.mqtt import Peer, until
from tests.support.opcua import node, now

FOREVER = "1d"  # a check that waited this out, when it knew already, would meet the test's time limit


def at(name, **keys):
    return {"from": "link", "node": node(name)} | keys


def on(topic, **keys):
    return {"from": "link", "topic": topic} | keys


def check(server, tags, link=None, top=None, advice=None, wait=FOREVER, **keys):
    """The lab is y, and every other tag an input."""
    kind = {"kind": "mqtt"} if server.startswith("mqtt") else {"kind": "opcua", "security": "none", "timeout": "30s"}
    tags = {"y": on("lab") if server.startswith("mqtt") else at("Lab")} | tags
    sensor = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "1h", "every": "1min", "inputs": list(tags)[1:]}
    tables = {
        (): top or {},
        ("connections", "link"): kind | {"url": server} | (link or {}),
        ("tags",): tags,
        ("sensors", "y"): sensor | keys | ({"advice": advice} if advice else {}),
    }
    Path("plant.toml").write_text("\n".join(line for each in tables.items() for line in toml_table(*each)), "utf-8")
    return tagcast("check", "plant.toml", "--wait", wait)


@contextmanager
def sending(broker, topic, make):
    done = threading.Event()
    with Peer(broker.port) as peer:

        def send():
            while not done.wait(0.05):
                peer.send(topic, make())

        thread = threading.Thread(target=send)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def test_a_sound_plant_passes_beside_a_running_service_and_nothing_is_written(plc):
    tags = {"lime": at("Kiln.lime", unit="%"), "setpoint": at("Old"), "twice": {"calc": "2 * lime"}}
    publish = [{"to": "link", "node": node("Out"), "status_node": node("Status")}]
    with Store(Path("state")):
        outcome = check(plc.url, tags, {"heartbeat": node("Beat")}, publish=publish)
    assert outcome.status == 0
    assert outcome.line("link").endswith(("ahead connected", "behind connected"))
    assert outcome.line("lime 9.5 %").endswith("good")
    assert outcome.line("setpoint").endswith("d good")
    assert outcome.line("twice") == "twice 19 calculated"
    assert outcome.line("y ") == "y no result yet, which is normal"
    assert [outcome.line(node(name)).split()[-1] for name in ("Out", "Status", "Beat")] == ["writable"] * 3
    assert "Note" not in outcome.out
    assert plc.writes == []


def test_each_faulty_tag_gets_its_remedy(plc):
    faults = {
        "y": (at("Labb"), "`tagcast browse` lists"),
        "missing": (at("Nope"), "`tagcast browse` lists"),
        "broken": (at("Broken"), "BadSensorFailure"),
        "array": (at("Spectrum"), "use a node that holds one value"),
        "text": (at('Odd"\x1b[2J'), "point it at a number"),
        "high": (at("Kiln.lime", limits=[0, 5]), "check the instrument"),
        "future": (at("Future"), "time zone"),
        "open": ({}, "add `from`"),
        "ratio": ({"calc": "1 / zero"}, "check calc"),
    }
    outcome = check(plc.url, {name: keys for name, (keys, _) in faults.items()} | {"zero": at("Zero")})
    assert outcome.status == 2
    assert "9 faults" in outcome.err
    for name, (_, remedy) in faults.items():
        assert remedy in outcome.line(f"FAULT {name}:")
    assert outcome.out.replace("\n", "").isprintable()


def test_outputs_that_cannot_be_written_are_faults(plc):
    publish = [{"to": "link", "node": node(name), "fail_value": -1} for name in ("Kiln.flow", "Text", "Nope")]
    outcome = check(plc.url, {"x": at("Zero")}, publish=publish)
    assert outcome.status == 2
    for name, cause in (("Kiln.flow", "read-only"), ("Text", "String"), ("Nope", "no such node")):
        assert cause in outcome.line(f"FAULT {node(name)}")


def test_an_output_that_may_not_show_its_failure_is_named(plc):
    publish = [{"to": "link", "node": node("Out")}, {"to": "link", "node": node("Status"), "fail_value": -1}]
    outcome = check(plc.url, {"x": at("Zero")}, publish=publish)
    assert outcome.status == 0
    assert outcome.line(f"Note {node('Out')}:").endswith("add a status_node or a fail_value")


def test_a_closed_loop_needs_a_writable_setpoint(plc):
    loop = {"enable": "on", "status_node": node("Status"), "heartbeat_node": node("Beat")}
    advice = {"tag": "x", "target": 1, "limits": [0, 20], "max_step": 1, "gain": [1, 2], "dead_time": "1min"}
    advice |= {"max_rate": "1/h", "closed_loop": loop}
    outcome = check(plc.url, {"x": at("Kiln.lime"), "on": at("Zero")}, advice=advice, inputs=["x"])
    assert "read-only" in outcome.line(f"FAULT {node('Kiln.lime')}:")
    assert outcome.line(node("Beat")).endswith(" writable")
    assert plc.writes == []


def test_inputs_that_are_all_old_need_the_data_clock(plc):
    assert 'set clock = "data"' in check(plc.url, {"x": at("Old")}).line("FAULT clock")
    assert check(plc.url, {"x": at("Old")}, top={"clock": "data"}).status == 0


def test_a_state_dir_that_cannot_be_made_is_a_fault(plc):
    assert check(plc.url, {"x": at("Zero")}, top={"state_dir": "plant.toml/state"}).line("FAULT state_dir")


@pytest.mark.parametrize(("scheme", "tag"), [("opc.tcp", at("x")), ("mqtt", on("x"))])
def test_a_server_that_is_down_is_one_fault(scheme, tag):
    outcome = check(f"{scheme}://127.0.0.1:{free_port()}", {"x": tag})
    assert outcome.status == 2
    assert "running" in outcome.line("FAULT link")
    assert "1 fault to" in outcome.err


def test_a_missing_password_is_a_fault(broker):
    outcome = check(broker.url, {"x": on("x")}, {"username": "anna", "password": {"env": "TAGCAST_NOT_SET"}})
    assert "TAGCAST_NOT_SET" in outcome.line("FAULT link")


def test_a_broker_hears_nothing_and_a_silent_lab_is_not_awaited(broker):
    link = {"status_topic": "status", "client_id": "service"}
    with Peer(broker.port, "#") as peer:
        peer.send("x", {"value": 4.5, "time": format_time(now())}, retain=True)
        outcome = check(broker.url, {"x": on("x")}, link, publish=[{"to": "link", "topic": "out"}])
        peer.send("end", "1")
        until(lambda: peer.on("end"))
    assert outcome.status == 0
    assert outcome.line("x 4.5").endswith("good")
    assert "normal" in outcome.line("y ")
    assert "cannot be tested without sending" in outcome.line("Note out")
    assert [message.topic for message in peer.seen] == ["x", "end"]
    assert not Path("state").exists()


def test_silent_stale_and_unreadable_topics(broker):
    old = {"value": 1, "time": format_time(now() - 5 * HOUR)}
    with Peer(broker.port) as peer:
        for topic, payload in (("old", old), ("garbled", "{oops"), ("flat", {"a": 1})):
            peer.send(topic, payload, retain=True)
    tags = {"silent": on("none"), "rare": on("rare", on_change=True), "garbled": on("garbled"), "kept": on("old")}
    outcome = check(broker.url, tags | {"stale": on("old", max_age="1h"), "b": on("flat", field="b")}, wait="3s")
    assert "4 faults" in outcome.err
    assert "--wait" in outcome.line("FAULT silent")
    assert "max_age" in outcome.line("FAULT stale")
    assert "was not used" in outcome.line("FAULT garbled")
    assert "check field" in outcome.line("FAULT b:")
    assert outcome.line("Note rare") and outcome.line("kept") == "kept 1 5h retained"


def test_a_skewed_clock_is_a_fault(broker):
    with sending(broker, "x", lambda: {"value": 1, "time": format_time(now() - 3 * HOUR)}):
        outcome = check(broker.url, {"x": on("x")})
    assert outcome.status == 2
    assert "its clock is 3h behind" in outcome.line("FAULT link")


def test_a_sparkplug_node_is_given_time_to_answer(broker):
    birth = codec.decode(b"")
    birth.seq, birth.timestamp = 0, now()
    birth.metrics.add(name=b"Lime", datatype=10, double_value=9.5)
    tags = {name: {"from": "link", "device": "g/n", "metric": metric} for name, metric in (("y", "Lime"), ("x", "Lim"))}
    with Peer(broker.port, "spBv1.0/g/NCMD/n") as peer:

        def answer():
            until(lambda: peer.seen)
            time.sleep(0.7)
            peer.send("spBv1.0/g/NBIRTH/n", birth.SerializeToString())

        thread = threading.Thread(target=answer)
        thread.start()
        outcome = check(broker.url, tags, {"kind": "sparkplug"})
        thread.join()
    assert outcome.line("y 9.5").endswith("good")
    assert "no metric 'Lim'" in outcome.line("FAULT x")
