"""The client against real brokers, through the ways in which paho and networks lose or delay messages."""

import time

import paho.mqtt.client as paho
import pytest

from tagcast.adapters.base import Outlet, wall_time
from tagcast.adapters.mqtt import MqttClient, backlog, lag, outbox
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.config.tags import Output
from tagcast.events import Sample
from tagcast.reasons.connections import OutputProblem
from tagcast.times import format_time
from tagcast.wording import describe
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Amqtt, Cable, Peer, advice, forecast, rewire, running, until, wire

OUT = Outlet(Output(to="broker", topic="out"), "basicity", (0, 3_600_000))
ADVICE = Outlet(Output(to="broker", topic="advice"), "basicity", advised_tag="lime")
TAGS = {"a": {"topic": "a"}, "lab": {"topic": "lab"}}
LAB = frozenset(["lab"])


def make(url, settings=None, tags=TAGS, **wiring):
    wired, got = wire(tags, **wiring)
    return MqttClient(MqttConnection(kind="mqtt", url=url, **settings or {}), wired), got


def values(got, tag):
    return [sample.value for sample in list(got) if sample.tag == tag and sample.value is not None]


def test_it_starts_with_the_broker_down_and_hears_again_after_a_restart(broker):
    broker.stop()
    client, got = make(broker.url)
    with running(client, up=False):
        until(lambda: "check that the broker is running" in client.health.detail)
        for turn in (1, 2):
            broker.start()
            until(lambda: client.health.up)
            with Peer(broker.port) as peer:
                peer.send("a", turn)
                until(lambda: got)
            broker.stop()
            until(lambda: len(got) == 3)
            assert got == [Sample("a", None, turn), Sample("a", None, None), Sample("lab", None, None)]
            assert not client.health.up
            got.clear()
    assert client.health.counts["reconnects"] == 1


def test_a_fault_while_delivering_does_not_end_the_link(broker):
    got = []
    client, _ = make(broker.url, deliver=lambda sample: got.append(1 / sample.value))
    with running(client), Peer(broker.port) as peer:
        for payload in (b"0", b"{\xff", b"4"):
            peer.send("a", payload)
        assert until(lambda: got) == [0.25]
    assert (client.health.counts["errors"], client.health.counts["malformed"]) == (1, 1)


def test_a_retained_replay_is_marked_and_a_cleared_topic_has_no_value(broker):
    client, got = make(broker.url)
    with Peer(broker.port) as peer:
        peer.send("a", 1, retain=True)
        with running(client):
            until(lambda: got)
            peer.send("a", 2, retain=True)
            peer.send("a", b"", retain=True)
            until(lambda: len(got) == 3)
    assert got == [Sample("a", None, 1, "initial"), Sample("a", None, 2), Sample("a", None, None)]
    assert client.health.counts["malformed"] == 0


def test_acknowledgements_never_stall_the_broker(broker):
    client, got = make(broker.url, stamped=LAB)
    with running(client), Peer(broker.port) as peer:
        for n in range(1200):
            peer.send("lab", n)
        until(lambda: len(got) == 1200)
    assert values(got, "lab") == list(range(1200))


def test_a_played_record_arrives_whole_and_in_order_and_so_do_its_forecasts(broker):
    client, got = make(broker.url, stamped=LAB, data_clock=True, outlets=[OUT])
    with Peer(broker.port, "out") as reader, running(client), Peer(broker.port) as player:
        for n in range(10_000):
            player.send("a" if n % 10 else "lab", {"value": n, "time": format_time(n * 1000)}, qos=int(n % 10 == 0))
        for n in range(5000):
            client.publish(OUT, forecast(n, n))
        until(lambda: len(got) == 10_000 and len(reader.seen) == 5000)
    assert [sample.value for sample in got] == list(range(10_000))
    assert [message["value"] for message in reader.json("out")[:5000]] == list(range(5000))


def test_a_backlog_longer_than_the_keepalive_is_no_outage(broker):
    got = []

    def slowly(sample):
        got.append(sample.value)
        time.sleep(0.002)
        if sample.value > 800:  # by now a ping is out, and its answer lies behind the backlog
            client.publish(OUT, forecast(0))

    client, _ = make(broker.url, {"keepalive": "1s"}, data_clock=True, outlets=[OUT], deliver=slowly)
    with running(client), Peer(broker.port) as peer:
        for n in range(2000):
            peer.send("a", n, qos=0)
        until(lambda: len(got) >= 2000)
    assert got == list(range(2000))


@pytest.mark.parametrize("size", [10, 8000, 300_000, 1_000_000])
def test_a_flood_that_cannot_be_taken_in_is_reported(broker, monkeypatch, size):
    monkeypatch.setattr(lag, "MAX_LAG_SECONDS", 0.3)
    monkeypatch.setattr(lag, "_PROBE_SECONDS", 0.1)
    count = min(3000, 30_000_000 // size)
    client, _ = make(broker.url, deliver=lambda _: time.sleep(0 if client.health.swamped_at else 10 / count))
    with running(client), Peer(broker.port) as peer:
        assert not client.health.swamped_at
        for _ in range(count):
            peer.send("a", {"value": 1, "padding": "x" * size}, qos=0)
        until(lambda: client.health.swamped_at)


def test_a_flood_that_backs_up_in_the_network_is_reported_until_it_has_passed(broker, monkeypatch):
    monkeypatch.setattr(lag, "MAX_LAG_SECONDS", 0.3)
    monkeypatch.setattr(lag, "_PROBE_SECONDS", 0.1)
    with Cable(broker.port) as cable, Peer(broker.port) as peer:
        cable.pause = 0.02  # each part is taken in at once, so nothing ever waits on our side
        client, got = make(cable.url)
        with running(client):
            for _ in range(40):
                peer.send("a", {"value": 1, "padding": "x" * 500_000}, qos=0)
            until(lambda: client.health.swamped_at)
            cable.pause = 0
            until(lambda: len(got) == 40 and wall_time() - client.health.swamped_at > 600)


def test_a_broker_may_allow_only_eight_filters_in_a_request(broker):
    tags = {f"t{n}": {"topic": f"plant/{n}"} for n in range(30)}
    with Cable(broker.port, lambda packet: packet.body.count(b"plant/") > 8) as cable, Peer(broker.port) as peer:
        client, got = make(cable.url, tags=tags)
        with running(client):
            peer.send("plant/29", 1)
            assert until(lambda: got) == [Sample("t29", None, 1)]


def test_a_hang_up_at_a_subscription_is_not_blamed_on_the_network(broker):
    with Cable(broker.port, lambda packet: packet.kind == paho.SUBSCRIBE) as cable:
        client, _ = make(cable.url)
        with running(client, up=False):
            until(lambda: "hung up when asked for subscriptions" in client.health.detail)


def test_two_thousand_topics(broker):
    client, got = make(broker.url, tags={f"t{n}": {"topic": f"plant/{n}"} for n in range(2000)})
    with running(client), Peer(broker.port) as peer:
        for n in range(2000):
            peer.send(f"plant/{n}", n, qos=0)
        until(lambda: len(got) == 2000)
    assert got == [Sample(f"t{n}", None, n) for n in range(2000)]


@pytest.mark.parametrize(("short", "late"), [(120_000, False), (0, True)])
def test_labs_outlast_a_cut_cable_but_inputs_and_forecasts_do_not(broker, monkeypatch, short, late):
    monkeypatch.setattr(backlog, "SHORT_OUTAGE", short)
    with Cable(broker.port) as cable, Peer(broker.port, "out") as peer:
        client, got = make(cable.url, stamped=LAB, outlets=[OUT])
        with running(client):
            cable.cut()
            until(lambda: len(got) == 2)
            client.publish(OUT, forecast(wall_time(), 1))
            peer.send("a", 5)
            for n in range(50):  # more than the broker hands over at once
                peer.send("lab", n)
            peer.send("lab", {"value": 50, "time": "2024-03-11T00:00:00Z"})
            cable.mend()
            until(lambda: client.health.up)
            peer.send("lab", 51)
            client.publish(OUT, forecast(wall_time(), 2))
            until(lambda: peer.seen and len(got) == 54)
    assert [(s.value, s.late) for s in got[2:]] == [*((n, late) for n in range(50)), (50, False), (51, False)]
    assert [message["value"] for message in peer.json("out")] == [2, None]
    assert client.health.counts["dropped"] == 1


def test_a_lab_sent_during_a_restart_is_kept_and_a_topic_no_longer_read_is_ignored(broker):
    with running(make(broker.url, stamped=frozenset(TAGS))[0]):
        pass
    client, got = make(broker.url, tags={"lab": TAGS["lab"]}, stamped=LAB)
    with Peer(broker.port) as peer:
        peer.send("a", 1)
        peer.send("lab", {"value": 2, "time": "2024-03-11T00:00:00Z"})
        with running(client):
            assert [sample[:4] for sample in until(lambda: got)] == [("lab", 1710115200000, 2, "live")]


def test_a_silent_link_is_noticed_and_the_will_is_sent(broker):
    with Cable(broker.port) as cable, Peer(broker.port, "status") as peer:
        client, got = make(cable.url, {"keepalive": "1s", "status_topic": "status"})
        with running(client):
            until(lambda: peer.seen)
            cable.stall()
            until(lambda: Sample("a", None, None) in got)
            assert not client.health.up
            cable.cut()
            until(lambda: peer.json("status")[-1]["state"] == "lost")
            cable.mend()
            until(lambda: peer.json("status")[-1]["online"])


def test_a_stalled_link_holds_a_bounded_queue_and_sends_nothing_from_it_that_ran_out(broker, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 10)
    monkeypatch.setattr(outbox, "STALLED_SECONDS", 0)
    entered, released = [], []
    client, _ = make(broker.url, outlets=[OUT], deliver=lambda _: (entered.append(1), until(lambda: released)))
    with Peer(broker.port, "out") as peer, running(client):
        peer.send("a", 1)
        until(lambda: entered)
        for n in range(30):
            client.publish(OUT, forecast(wall_time(), n, lasts=600_000 if n % 2 else 1))
        time.sleep(0.05)
        released.append(1)
        until(lambda: len(peer.seen) == 5)
    assert [message["value"] for message in peer.json("out")[:5]] == [21, 23, 25, 27, 29]
    assert client.health.counts["dropped"] == 25


def test_a_clean_stop_withdraws_every_output_and_leaves_no_number_on_the_broker(broker):
    client, _ = make(broker.url, outlets=[OUT, ADVICE])
    sent = [forecast(wall_time(), off_spec=0.25), forecast(wall_time(), horizon=3_600_000)]
    with Peer(broker.port, "#") as peer:
        with running(client):
            for message in sent:
                client.publish(OUT, message)
            client.publish(ADVICE, advice(wall_time()))
        until(lambda: [status for status in peer.json(client.status_topic) if status["state"] == "stopped"])
    assert peer.json("out")[:2] == [message.message() for message in sent]
    assert [(m["horizon"], m["value"], m["status"]) for m in peer.json("out")[2:]] == [
        (0, None, "bad"),
        (3600, None, "bad"),
    ]
    assert [m.get("off_spec") for m in peer.json("out")] == [0.25, None, None, None]
    assert [m["advised"] for m in peer.json("advice")] == [9.4, None]
    with Peer(broker.port, "#") as late:
        late.send("end", 1)
        until(lambda: late.on("end"))
    assert [message.topic for message in late.seen] == [client.status_topic, "end"]
    assert late.json(client.status_topic)[0]["state"] == "stopped"


def test_check_and_other_processes_do_not_disturb_the_service(broker):
    settings = {"status_topic": "status", "client_id": "kiln"}
    service, _ = make(broker.url, settings, stamped=LAB)
    with Peer(broker.port, "status/#", "out") as peer, running(service):
        with Cable(broker.port) as cable:
            check, _ = make(cable.url, settings, stamped=LAB, outlets=[OUT], instance="check", checking=True)
            with running(check):
                cable.cut()  # as if it were killed
                until(lambda: not check.health.up)
        with running(make(broker.url, settings, stamped=LAB, instance="second")[0]):
            pass
        until(lambda: peer.on("status/second") and peer.on("status"))
        assert {message.topic for message in peer.seen} == {"status", "status/second"}
        assert all(status["online"] for status in peer.json("status"))
        assert service.health.up
        assert service.health.counts["reconnects"] == 0


def test_check_asks_to_connect_as_the_service_does(broker):
    requests = []
    for wiring in ({}, {"instance": "check", "checking": True}):
        with Cable(broker.port) as cable, running(make(cable.url, stamped=LAB, outlets=[OUT], **wiring)[0]) as client:
            assert client.status_topic.encode() in cable.sent[0].body
            subscription = next(packet.body for packet in cable.sent if packet.kind == paho.SUBSCRIBE)
            requests.append((cable.sent[0].body[:10], client.status_topic, subscription))  # flags and keepalive
    assert requests[0] == requests[1]


@pytest.mark.parametrize("setting", ["retain_available false", "max_qos 0"])
def test_a_broker_may_lack_retained_messages_or_qos_1(setting):
    with Mosquitto(setting) as broker, Cable(broker.port) as cable, Peer(broker.port, "status", "out") as peer:
        client, _ = make(cable.url, {"status_topic": "status"}, stamped=LAB, outlets=[OUT])
        with running(client):
            client.publish(OUT, forecast(wall_time(), 2))
            until(lambda: peer.on("out") and peer.on("status"))
            assert (client.health.problems, client.health.counts["reconnects"]) == ({}, 0)
            cable.cut()
            until(lambda: peer.json("status")[-1]["state"] == "lost")


@pytest.mark.parametrize("checking", [False, True])
def test_a_broker_that_refuses_the_status_topic_still_gets_forecasts(broker, checking):
    with Cable(broker.port, lambda packet: b"tagcast/status" in packet.body) as cable, Peer(broker.port, "#") as peer:
        client, got = make(cable.url, outlets=[OUT], checking=checking)
        with running(client):
            assert [problem.code for problem in client.health.problems.values()] == [OutputProblem.WILL_REFUSED]
            peer.send("a", 1)
            client.publish(OUT, forecast(wall_time(), 2))
            until(lambda: got and peer.on("out"))
            assert client.health.counts["reconnects"] == 0


def test_one_hang_up_does_not_cost_the_will(broker):
    with (
        Cable(broker.port, lambda _: len(cable.sent) == 1) as cable,
        running(make(cable.url, outlets=[OUT])[0]) as client,
    ):
        assert (client.session.will.qos, client.session.will.retain) == (1, True)


def test_rewiring_leaves_the_tags_and_outputs_that_stay_alone(broker):
    gone = Outlet(Output(to="broker", topic="gone"), "basicity")
    client, got = make(broker.url, tags={"a": {"topic": "a"}, "old": {"topic": "old"}}, outlets=[OUT, gone])
    tags = TAGS | {"new": {"topic": "new"}}
    with Peer(broker.port, "out", "gone", "advice") as peer, running(client):
        for outlet in (OUT, gone):
            client.publish(outlet, forecast(wall_time(), 1))
        until(lambda: peer.on("gone"))
        peer.send("new", 7, retain=True)
        # The first lab tag calls for a lasting session, and so for a new connection.
        for wiring in ({}, {"stamped": LAB}):
            wired, got = wire(tags, [OUT, ADVICE], **wiring)
            rewire(client, wired)
            client.publish(ADVICE, advice(wall_time()))
            assert until(lambda got=got: got) == [Sample("new", None, 7, "initial")]
        peer.send("old", 1)
        peer.send("a", 2)
        until(lambda: len(got) == 2 and len(peer.on("advice")) == 2)
        assert got[1] == Sample("a", None, 2)
        assert [[m["value"] for m in peer.json(topic)] for topic in ("out", "gone")] == [[1], [1, None]]
        assert (client.health.counts["reconnects"], client.health.counts["errors"]) == (0, 0)


def test_it_works_with_amqtt():
    with running(Amqtt()) as broker, Peer(broker.port, "out") as peer:
        client, got = make(broker.url, stamped=LAB, outlets=[OUT])
        with running(client):
            for n in range(100):
                peer.send("a" if n % 2 else "lab", n)
                client.publish(OUT, forecast(wall_time(), n))
            until(lambda: len(got) == 100)
        until(lambda: len(peer.seen) == 101)
    assert (values(got, "lab"), values(got, "a")) == (list(range(0, 100, 2)), list(range(1, 100, 2)))
    assert [message["value"] for message in peer.json("out")] == [*range(100), None]


@pytest.mark.filterwarnings("ignore:The 'acl' option")  # amqtt refuses the option that it recommends
def test_a_denied_subscription_is_named_while_the_rest_flow():
    rights = {"amqtt.plugins.topic_checking.TopicAccessControlListPlugin": {"acl": {"anonymous": ["a"]}}}
    with running(Amqtt(**rights)) as broker, Peer(broker.port) as peer:
        client, got = make(broker.url)
        with running(client):
            peer.send("a", 1)
            assert until(lambda: got) == [Sample("a", None, 1)]
            assert list(client.health.problems) == ["lab"]
            assert "denied the subscription to lab" in describe(client.health.problems["lab"])
