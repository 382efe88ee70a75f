"""Lab results through a real broker: on disk before they are acknowledged, and never taken twice."""

import os
import time

import paho.mqtt.client as paho
import pytest

from tagcast.adapters.mqtt import MqttClient
from tagcast.config.kinds.mqtt import MqttConnection
from tests.support.mqtt import Cable, Peer, running, until, wire

TAGS = {"a": {"topic": "a"}, "lab": {"topic": "lab"}}


def make(url, **wiring):
    wired, got = wire(TAGS, stamped=frozenset(["lab"]), **wiring)
    return MqttClient(MqttConnection(kind="mqtt", url=url), wired), got


def acknowledged(cable):
    return [int.from_bytes(packet.body) for packet in list(cable.sent) if packet.kind == paho.PUBACK]


def test_results_are_acknowledged_in_order_once_stored_and_inputs_do_not_wait(broker):
    saves = []
    with Cable(broker.port) as cable, Peer(broker.port) as peer:
        client, got = make(cable.url, when_stored=saves.append)
        with running(client):
            for payload in (1, b"{junk", *range(30)):  # more than the broker lets be unacknowledged
                peer.send("lab", payload)
            peer.send("a", 5)
            until(lambda: got and got[-1].tag == "a")
            assert acknowledged(cable) == []
            saves[0]()
            until(lambda: len(acknowledged(cable)) == 2)
            until(lambda: saves[-1]() or len(acknowledged(cable)) == 32)
    assert acknowledged(cable) == sorted(acknowledged(cable))
    assert [sample.value for sample in got if sample.tag == "lab"] == [1, *range(30)]


def test_a_result_that_was_not_acknowledged_comes_again_under_the_same_id(broker):
    first, before = make(broker.url, when_stored=lambda _: None)
    second, after = make(broker.url)
    with Peer(broker.port) as peer:
        with running(first):
            for _ in range(2):
                peer.send("lab", 1.9)
            until(lambda: len(before) == 2)
        peer.send("lab", 1.9)
        with running(second):
            assert [(sample.value, sample.resent) for sample in after] == [(1.9, True), (1.9, True), (1.9, False)]
    assert [sample.message_id for sample in after[:2]] == [sample.message_id for sample in before]
    assert len({sample.message_id for sample in after}) == 3
    with running(make(broker.url)[0]) as third:
        assert third.health.counts["received"] == 0


def test_each_result_in_one_message_has_its_own_id(broker):
    wired, got = wire(TAGS, stamped=frozenset(["lab"]))
    with running(MqttClient(MqttConnection(kind="mqtt", url=broker.url, payload="flat"), wired)):
        with Peer(broker.port) as peer:
            peer.send("lab", '[{"lab": 1}, {"lab": 2}]')
        until(lambda: len(got) == 2)
    assert got[0].message_id != got[1].message_id


@pytest.mark.parametrize(("away", "late"), [(5, False), (3600, True)])
def test_a_restart_knows_how_long_an_unstamped_result_may_have_waited(broker, tmp_path, away, late):
    with running(make(broker.url, state_dir=tmp_path)[0]):
        pass
    (mark,) = tmp_path.iterdir()
    os.utime(mark, (time.time() - away,) * 2)
    client, got = make(broker.url, state_dir=tmp_path)
    with Peer(broker.port) as peer:
        peer.send("lab", 1)
        with running(client):
            peer.send("lab", 2)
            until(lambda: len(got) == 2)
    assert [(sample.value, sample.late) for sample in got] == [(1, late), (2, False)]
