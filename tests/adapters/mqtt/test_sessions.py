"""Many labs, each with a session of its own, on a few shared threads."""

import threading

from tagcast.adapters.base import Tenancy
from tagcast.adapters.mqtt.sessions import MqttSessions
from tagcast.config.kinds.mqtt import MqttConnection
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Peer, rewire, running, until, wire


def wired(labs, **more):
    tags = {lab: {"topic": lab} for lab in labs}
    return wire(tags, stamped=frozenset(labs), lab_owners={lab: lab for lab in labs}, tenancy=Tenancy("store"), **more)


def link_threads():
    return [thread for thread in threading.enumerate() if thread.name == "mqtt-labs"]


def heard(got, value):
    return sorted(sample.tag for sample in list(got) if sample.value == value)


def send_all(broker, labs, value):
    with Peer(broker.port) as peer:
        for lab in labs:
            peer.send(lab, value)


def test_labs_share_threads_and_each_result_comes_once_through_an_outage_and_a_stop():
    labs = [f"lab{number:03}" for number in range(120)]
    wiring, got = wired(labs)
    with Mosquitto() as broker:
        config = MqttConnection(kind="mqtt", url=broker.url)
        with running(MqttSessions(config, wiring)) as sessions:
            assert len(link_threads()) == 3
            send_all(broker, labs, 1)
            until(lambda: heard(got, 1) == labs)
            broker.stop()
            until(lambda: not sessions.health.up)
            broker.start()
            until(lambda: sessions.health.counts["reconnects"] > len(labs) and sessions.health.up)
            send_all(broker, labs, 2)
            until(lambda: heard(got, 2) == labs)
        until(lambda: not link_threads())
        send_all(broker, labs, 3)
        with running(MqttSessions(config, wiring)):
            until(lambda: heard(got, 3) == labs)
    assert heard(got, 1) == labs


def test_a_thread_whose_labs_have_all_gone_serves_the_next_one(broker):
    first, got = wired(["old"])
    with running(MqttSessions(MqttConnection(kind="mqtt", url=broker.url), first)) as sessions:
        rewire(sessions, wired([], deliver=first.deliver)[0])
        until(lambda: not link_threads())
        rewire(sessions, wired(["new"], deliver=first.deliver)[0])
        until(lambda: sessions.health.up)
        send_all(broker, ["old", "new"], 1)
        until(lambda: got)
    assert heard(got, 1) == ["new"]
