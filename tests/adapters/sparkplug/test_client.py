"""The host and the edge node on real brokers."""

import asyncio
import time

import pytest

from tagcast.adapters.base import Outlet, wall_time
from tagcast.adapters.mqtt import browse
from tagcast.adapters.sparkplug import SparkplugClient
from tagcast.adapters.sparkplug.edge import STATE_SECONDS
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.config.tags import Output
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.reasons.connections import LinkState, OutputProblem
from tagcast.wording import describe
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Amqtt, Cable, Peer, advice, forecast, rewire, running, until, wire

T = 1_700_000_000_000
OUT = Outlet(Output(to="broker", metric="B"), "basicity", (0, 3_600_000))
ADVICE = Outlet(Output(to="broker", metric="A"), "basicity", advised_tag="lime")
TAGS = {"ti": {"device": "acme/kiln", "metric": "TI"}}
BIRTH, DATA, DEATH, COMMAND = (f"spBv1.0/acme/{verb}/tagcast" for verb in ("NBIRTH", "NDATA", "NDEATH", "NCMD"))
STATE, KILN_COMMAND = "spBv1.0/STATE/soft", "spBv1.0/acme/NCMD/kiln"
BD_SEQ = {"name": "bdSeq", "type": "Int64", "value": 0}
TI = {"name": "TI", "type": "Double", "value": 71.4}


@pytest.fixture
def plant():
    with Mosquitto() as broker, Peer(broker.port, "spBv1.0/#") as peer:
        yield broker, peer


def make(url, tags=None, outlets=(), settings=None, **wiring):
    wired, got = wire(tags, outlets, **wiring)
    settings = {"group": "acme", "host_id": "soft"} | (settings or {})
    return SparkplugClient(SparkplugConnection(kind="sparkplug", url=url, **settings), wired), got


def graded(metric):
    return metric["value"], metric["properties"]["Quality"]["value"]


def test_a_host_announces_itself_asks_for_a_birth_and_hears_of_a_death(plant, reference):
    broker, peer = plant
    host, got = make(broker.url, TAGS)
    peer.send("spBv1.0/acme/NBIRTH/kiln", reference.encode(BD_SEQ, TI | {"value": 1}, seq=0), retain=True)
    with running(host):
        request = reference.decode(until(lambda: peer.on(KILN_COMMAND))[0])
        assert request["metrics"]["Node Control/Rebirth"]["value"] is True
        assert "no birth yet" in describe(host.health.problems["ti"])
        with Peer(broker.port) as kiln:
            kiln.send("spBv1.0/acme/NBIRTH/kiln", reference.encode(BD_SEQ, TI, seq=0))
            kiln.send("spBv1.0/acme/NDEATH/kiln", reference.encode(BD_SEQ))
        until(lambda: len(got) == 2)
        assert got == [Sample("ti", T, 71.4, "initial"), Sample("ti", None, None)]
        peer.send(STATE, {"online": False, "timestamp": 1})
        until(lambda: len(peer.on(STATE)) == 3)
    until(lambda: len(peer.on(STATE)) == 4)
    states = peer.json(STATE)
    assert [state["online"] for state in states] == [True, False, True, False]
    assert states[0] == states[2]


def test_each_connection_has_a_fresh_will(plant, reference):
    broker, peer = plant
    with Cable(broker.port) as cable:
        client, got = make(cable.url, TAGS, [OUT])
        with running(client):
            for turn in (1, 2):
                client.publish(OUT, forecast(wall_time()))
                until(lambda turn=turn: len(peer.on(DATA)) == turn and len(peer.on(STATE)) == 2 * turn - 1)
                cable.cut()
                until(lambda turn=turn: len(peer.on(DEATH)) == len(got) == turn and len(peer.on(STATE)) == 2 * turn)
                cable.mend()
                until(lambda turn=turn: client.health.up and len(peer.on(BIRTH)) == turn + 1)
        until(lambda: len(peer.on(DEATH)) == 3)
    births, deaths = ([reference.decode(data)["metrics"] for data in peer.on(topic)] for topic in (BIRTH, DEATH))
    numbers = [birth["bdSeq"]["value"] for birth in births]
    assert numbers == [death["bdSeq"]["value"] for death in deaths] == sorted(set(numbers))
    assert [graded(birth["B/value"]) for birth in births] == [(None, 0)] * 3
    stamps = [state["timestamp"] for state in peer.json(STATE)]
    assert stamps[0] == stamps[1] < stamps[2] == stamps[3]


def test_an_edge_node_publishes_with_quality_and_is_reborn_on_request(plant, reference):
    broker, peer = plant
    edge, _ = make(broker.url, outlets=[OUT, ADVICE])
    now = wall_time()
    with running(edge):
        risky = forecast(now, 3, off_spec=0.25)
        for message in (forecast(now, None, "bad"), forecast(now, 2, "uncertain", 3_600_000), risky):
            edge.publish(OUT, message)
        for message in (advice(now), advice(now, None)):
            edge.publish(ADVICE, message)
        until(lambda: len(peer.on(DATA)) == 5)
        peer.send(COMMAND, b"\xff")
        peer.send(COMMAND, reference.encode({"name": "Node Control/Rebirth", "type": "Boolean", "value": True}))
        until(lambda: len(peer.on(BIRTH)) == 2)
    payloads = [reference.decode(message.payload) for message in peer.seen if message.topic in (BIRTH, DATA)]
    assert [payload["seq"] for payload in payloads] == [0, 1, 2, 3, 4, 5, 0]
    birth, bad, doubtful, good, advised, withheld, rebirth = (payload["metrics"] for payload in payloads)
    assert birth.keys() >= good.keys() | doubtful.keys() | advised.keys() | {"bdSeq", "Node Control/Rebirth"}
    assert [graded(m) for m in (bad["B/value"], doubtful["B/1h/value"], good["B/upper"])] == [
        (None, 0),
        (2, 500),
        (3.5, 192),
    ]
    assert [graded(good["B/off_spec"]), graded(doubtful["B/1h/off_spec"])] == [(0.25, 192), (None, 0)]
    assert (good["B/value"]["timestamp"], good["B/status"]["value"]) == (now, "good")
    assert [graded(m["A/lime/advised"]) for m in (advised, withheld, rebirth)] == [(9.4, 192), (None, 0), (None, 0)]
    assert withheld["A/lime/reason"]["value"] == "the line is stopped"
    assert (rebirth["bdSeq"]["value"], graded(rebirth["B/value"])) == (birth["bdSeq"]["value"], (3, 192))


def test_a_value_that_runs_out_is_withdrawn(plant, reference):
    broker, peer = plant
    with running(make(broker.url, outlets=[OUT])[0]) as edge:
        edge.publish(OUT, forecast(wall_time(), lasts=500))
        until(lambda: peer.on(DATA) and graded(reference.decode(peer.on(DATA)[-1])["metrics"]["B/value"]) == (None, 0))


def test_an_edge_node_follows_its_primary_host(plant):
    broker, peer = plant
    edge, _ = make(broker.url, outlets=[OUT], settings={"primary_host": "scada"})

    def scada(online, time):
        peer.send("spBv1.0/STATE/scada", {"online": online, "timestamp": time}, retain=True)

    with running(edge, up=False):
        until(lambda: "waiting for the primary host scada" in edge.health.detail)
        edge.publish(OUT, forecast(wall_time()))
        scada(True, 20)
        until(lambda: edge.health.up)
        scada(False, 10)  # the late will of an earlier session
        scada(True, 20)
        edge.publish(OUT, forecast(wall_time()))
        until(lambda: peer.on(DATA))
        assert not peer.on(DEATH)
        scada(False, 20)
        until(lambda: peer.on(DEATH) and not edge.health.up)
        scada(True, 10)  # late too, and still there when we connect again
        until(lambda: edge.health.counts["reconnects"])
        scada(True, 15)
        time.sleep(2 * STATE_SECONDS)
        assert not edge.health.up
        scada(True, 30)
        until(lambda: len(peer.on(BIRTH)) == 2)
    assert (len(peer.on(BIRTH)), len(peer.on(DATA))) == (2, 1)


@pytest.mark.parametrize("kind", ["mosquitto", "amqtt"])
def test_a_burst_goes_from_our_edge_node_to_our_host(kind):
    tags = {"b": {"device": "acme/tagcast", "metric": "B/value"}}
    with Mosquitto() if kind == "mosquitto" else running(Amqtt()) as broker:
        host, got = make(broker.url, tags, data_clock=True)
        with running(make(broker.url, outlets=[OUT], data_clock=True)[0]) as edge, running(host):
            until(lambda: got)
            for n in range(1000):
                edge.publish(OUT, forecast(T + n, n))
            until(lambda: got[-1].value == 999)
    assert [sample for sample in got if sample.kind == "live"] == [Sample("b", T + n, n) for n in range(1000)]


def test_a_host_asks_again_after_a_broker_restart():
    tags = {"status": {"device": "acme/tagcast", "metric": "B/status"}}
    with Mosquitto() as broker:
        client, got = make(broker.url, tags, [OUT])
        with running(client):
            until(lambda: got)
            broker.stop()
            until(lambda: got[-1].value is None)
            broker.start()
            until(lambda: got[-1].value == "bad" and client.health.up)


def test_an_edge_node_follows_a_primary_host_of_sparkplug_2_2(plant):
    broker, peer = plant
    peer.send("STATE/scada", "ONLINE", retain=True)
    edge, _ = make(broker.url, outlets=[OUT], settings={"primary_host": "scada"})
    with running(edge, up=False):
        until(lambda: edge.health.has_tried)
        assert edge.health.up
        peer.send("STATE/scada", "OFFLINE", retain=True)
        until(lambda: peer.on(DEATH) and not edge.health.up)
    assert len(peer.on(BIRTH)) == 1


def test_check_tries_the_wills_of_the_service_and_leaves_no_trace(plant):
    broker, peer = plant
    with Cable(broker.port) as cable:
        with running(make(cable.url, TAGS, [OUT], instance="check", checking=True)[0]) as check:
            until(lambda: peer.seen)
            cable.cut()  # as if it were killed
            until(lambda: not check.health.up)
        wills = b" ".join(packet.body for packet in cable.sent if packet.has_will)
    assert f"{STATE}\0".encode() in wills
    assert f"{DEATH}\0".encode() in wills
    peer.send("spBv1.0/end", 1)
    until(lambda: peer.on("spBv1.0/end"))
    assert {message.topic for message in peer.seen} == {KILN_COMMAND, "spBv1.0/end"}


@pytest.mark.parametrize(("host_id", "problems"), [("soft", [OutputProblem.WILL_REFUSED]), (False, [])])
def test_a_host_reads_where_it_may_not_announce_itself(plant, reference, host_id, problems):
    broker, peer = plant
    with Cable(broker.port, lambda packet: b"STATE" in packet.body) as cable:
        host, got = make(cable.url, TAGS, settings={"host_id": host_id})
        with running(host):
            peer.send("spBv1.0/acme/NBIRTH/kiln", reference.encode(BD_SEQ, TI, seq=0))
            until(lambda: got)
            assert [problem.code for problem in host.health.problems.values()] == problems
        assert any(packet.has_will for packet in cable.sent) == bool(host_id)


@pytest.mark.parametrize("checking", [False, True])
def test_an_edge_node_never_publishes_without_a_death_certificate(plant, checking):
    broker, peer = plant
    with Cable(broker.port, lambda packet: packet.has_will) as cable:
        edge, _ = make(cable.url, outlets=[OUT], checking=checking)
        with running(edge, up=False):
            until(lambda: edge.health.has_tried)
            assert (edge.health.state.code, edge.health.state.detail) == (LinkState.DEATH_REFUSED, DEATH)
    assert not peer.seen


def test_a_broker_may_lack_retained_messages():
    tags = {"status": {"device": "acme/tagcast", "metric": "B/status"}}
    with Mosquitto("retain_available false") as broker, Peer(broker.port, STATE) as peer:
        client, got = make(broker.url, tags, [OUT])
        with running(client):
            until(lambda: got and peer.seen)
            assert client.health.counts["reconnects"] == 0


def test_rewiring_leaves_the_tags_and_outputs_that_stay_alone(plant, reference):
    broker, peer = plant
    value, lower = ({"device": "acme/tagcast", "metric": f"B/{name}"} for name in ("value", "lower"))
    client, _ = make(broker.url, outlets=[OUT, ADVICE])
    with running(client):
        client.publish(OUT, forecast(wall_time(), 2))
        client.publish(ADVICE, advice(wall_time()))
        until(lambda: len(peer.on(DATA)) == 2)
        other = Outlet(Output(to="broker", metric="C"), "strength")
        for tags in ({"value": value}, {"value": value, "lower": lower}):
            wired, got = wire(tags, [OUT, other])
            rewire(client, wired)
            until(lambda got=got, tags=tags: len(got) >= len(tags))
        assert {(sample.tag, sample.value) for sample in got} == {("value", 2), ("lower", 1.5)}
        assert not peer.on(DEATH)
    assert graded(reference.decode(peer.on(DATA)[2])["metrics"]["A/lime/advised"]) == (None, 0)
    assert {name[0] for name in reference.decode(peer.on(BIRTH)[-1])["metrics"] if "/value" in name} == {"B", "C"}


def test_browse_asks_for_the_names_of_metrics(plant):
    broker, _ = plant

    async def look(edge):
        looking = asyncio.create_task(browse(broker.url, None, 2, 100))
        while not looking.done():
            edge.publish(OUT, forecast(wall_time(), 2))
            await asyncio.sleep(0.05)
        return looking.result()

    with running(make(broker.url, outlets=[OUT])[0]) as edge:
        found = {each.name: each for each in asyncio.run(look(edge))}
    assert found["B_value"].keys == {"device": "acme/tagcast", "metric": "B/value"}
    assert (found["B_value"].value, found["B_value"].payload_shape) == (2, "sparkplug")
    assert "B_1h_value" in found


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"tags": {"a": {"metric": "TI"}}}, "needs both device and metric"),
        ({"tags": {"a": {"metric": "TI", "device": "kiln"}}}, "group/node"),
        ({"outlets": [OUT], "settings": {"group": None}}, "needs a group"),
        ({"outlets": [OUT, Outlet(OUT.output, "strength")]}, "give each its own"),
        ({"settings": {"primary_host": "soft"}}, "must differ"),
    ],
)
def test_mistakes_in_the_settings(given, cause):
    with pytest.raises((UserError, ValueError), match=cause):
        make("mqtt://127.0.0.1", **given)
