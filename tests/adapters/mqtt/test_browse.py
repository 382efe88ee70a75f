import asyncio
import json

import pytest

from tagcast.adapters.mqtt import browse
from tagcast.config.kinds.mqtt import Broker
from tagcast.errors import UserError
from tests.support.mqtt import Peer, sample_reader

T = 1_700_000_000_000
MESSAGES = {
    "bare": 1,
    "default": {"value": 2, "time": "2024-03-11T00:00:00Z"},
    "flat": {"TI": 3, "grade": "A"},
    "board": {"ts": T, "values": {"TI": 4}},
    "kepware": {"values": [{"id": "Kiln.TI", "v": 5, "q": True, "t": T}]},
    "umh": {"timestamp_ms": T, "value": 6},
    "telegraf": {"metrics": [{"name": f"m{n}", "fields": {"t": n}, "timestamp": T // 1000} for n in (7, 8)]},
    "ua": {"Messages": [{"Payload": {"TI": {"Value": 9}}}]},
    "odd": {"timestamp": T, "data": [{"a.b": 10}]},
}


def test_the_keys_that_browse_lists_read_the_values_that_it_shows(broker):
    with Peer(broker.port) as peer:
        for topic, message in (MESSAGES | {"junk": b"\xff"}).items():
            peer.send(topic, message, retain=True)
    found = asyncio.run(browse(broker.url, None, 1, 100))
    assert {each.value for each in found} == {*range(1, 11), "A"}
    assert len({each.name for each in found}) == len(found) == 11
    for each in found:
        read, _ = sample_reader({each.name: each.keys}, payload=each.payload_shape)
        assert [sample.value for sample in read(json.dumps(MESSAGES[each.keys["topic"]]).encode())] == [each.value]
    assert len(asyncio.run(browse(broker.url, None, 1, 4))) == 4


def test_browse_says_why_it_cannot(broker):
    broker.stop()
    for url, config, cause in [
        (broker.url, None, "refused the connection"),
        ("mqtt://me:word@127.0.0.1", None, "does not belong"),
        (broker.url, Broker(url=broker.url.replace("mqtt:", "mqtts:")), "is not sent to"),
    ]:
        with pytest.raises(UserError, match=cause):
            asyncio.run(browse(url, config, 1, 10))
