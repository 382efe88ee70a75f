import tomllib
from pathlib import Path

import pytest
from paho.mqtt.publish import multiple

from tagcast.config import load_config
from tests.support.commands import tagcast
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer

SENSOR = '[sensors.y]\nlab = "y"\nlab_stamp = "sampled"\nlab_delay = "1h"\nevery = "1s"\ninputs = []\n'


def pasted(out):
    """The plant that comes of following the output's own instructions."""
    parts = out.split("\n\n")
    connections = [line[2:] for part in parts[:-1] for line in part.splitlines()[1:]]
    Path("plant.toml").write_text("\n".join([SENSOR, *connections, "[tags]", "y = {}", parts[-1]]), "utf-8")
    return load_config("plant.toml")


def test_a_servers_nodes_can_be_pasted(plc):
    outcome = tagcast("browse", plc.url)
    tags = pasted(outcome.out).tags
    assert outcome.line("lime =").endswith('node = "nsu=urn:plant;s=Kiln.lime" } # Double: 9.5')
    assert "writable" in outcome.line("Out =")
    assert {"炉温", "Kiln_flow", "Mill_flow"} <= tags.keys()
    assert "Spectrum" not in tags


def test_a_servers_text_stays_text(plc):
    out = tagcast("browse", plc.url).out
    assert out.replace("\n", "").isprintable()
    assert all(entry.keys() == {"from", "node"} for entry in tomllib.loads(out).values())
    assert 'nsu=urn:plant;s=Odd"\x1b[2J' in [tag.node for tag in pasted(out).tags.values()]


def test_the_limit_is_kept_and_said(plc):
    outcome = tagcast("browse", plc.url, "--limit", "2")
    assert len(tomllib.loads(outcome.out)) == 2
    assert "Raise --limit" in outcome.err


def test_each_shape_on_a_broker_gets_a_connection_that_reads_it(broker):
    with Peer(broker.port) as peer:
        peer.send("a/temp", "1.5", retain=True)
        peer.send("b/temp", {"value": 2.5}, retain=True)
        peer.send("gw", {"values": [{"id": "K.x\n[y]\x1b", "v": 3.5, "q": True}]}, retain=True)
    plant = pasted(tagcast("browse", broker.url, "--wait", "2s").out)
    assert {name: plant.connections[tag.source].payload for name, tag in plant.tags.items() if tag.source} == {
        "a_temp": "value",
        "b_temp": "value",
        "x_y": "kepware",
    }


def test_a_config_supplies_the_login_and_its_tags_are_not_repeated(monkeypatch):
    monkeypatch.setenv("WORD", "hunter2")
    with Mosquitto(users={"anna": "hunter2"}) as broker:
        login = {"username": "anna", "password": "hunter2"}
        multiple([("lab", "1", 1, True), ("kiln/y", "2", 1, True)], "127.0.0.1", broker.port, auth=login)
        refused = tagcast("browse", broker.url)
        text = f'{SENSOR}[connections.uns]\nkind = "mqtt"\nurl = "{broker.url}"\nusername = "anna"\n'
        text += 'password = { env = "WORD" }\n[tags]\ny = { from = "uns", topic = "lab" }\n'
        Path("plant.toml").write_text(text)
        outcome = tagcast("browse", "plant.toml", "--wait", "2s")
    assert refused.status == 2
    assert "put the connection in plant.toml" in refused.err
    assert sorted(tag["topic"] for tag in tomllib.loads(text + outcome.out)["tags"].values()) == ["kiln/y", "lab"]
    assert "hunter2" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://127.0.0.1:{}", "mqtts:// or opc.tcp://"),
        ("anna:hunter2@127.0.0.1:{}", "mqtts:// or opc.tcp://"),
        ("mqtt://anna:hunter2@127.0.0.1:{}", "does not belong in the URL"),
        ("opc.tcp://127.0.0.1:{}", "nothing listens"),
        ("mqtt://127.0.0.1:{}", "refused the connection"),
    ],
)
def test_a_bad_address_gets_its_cause(url, cause):
    outcome = tagcast("browse", url.format(free_port()))
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert "hunter2" not in outcome.err
