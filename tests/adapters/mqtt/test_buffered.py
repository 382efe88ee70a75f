"""However the bytes are cut, the messages that bypass paho are those that it would have given, in the same order."""

import socket

import numpy as np
import paho.mqtt.client as paho
import pytest

from tagcast.adapters.mqtt.buffered import BufferingContext, PlainMessage

CONNACK, PINGRESP = b"\x20\x02\0\0", b"\xd0\0"


def packet(topic, payload, retain, qos):
    body = len(topic.encode()).to_bytes(2) + topic.encode() + b"\0\x07" * qos + payload
    length = [len(body) >> shift & 127 for shift in range(0, len(body).bit_length(), 7)]
    return bytes([0x30 | qos << 1 | retain, *(byte | 128 for byte in length[:-1]), length[-1]]) + body


@pytest.mark.parametrize("seed", range(5))
def test_messages_come_whole_and_in_order(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1, 40, 120, 124, 125, 126, 300, 16_378, 16_379, 40_000], 300).tolist()
    # A payload that looks like packets shows up a reader that has lost its place.
    payloads = [(packet("x", b"wrong", False, 0) * size)[:size] for size in sizes]
    sent = [
        (str(random.choice(["a/b", "Ä/b"])), each, random.random() < 0.2, int(random.random() < 0.2))
        for each in payloads
    ]
    stream = CONNACK + b"".join(packet(*each) + PINGRESP * (random.random() < 0.1) for each in sent)
    client, context, got = paho.Client(paho.CallbackAPIVersion.VERSION2), BufferingContext(None, 1 << 20), []
    client.on_message = lambda _client, _data, message: got.append(message)
    client.tls_set_context(context)
    with socket.create_server(("127.0.0.1", 0)) as server:
        client.connect(*server.getsockname())
        with server.accept()[0] as broker, context.socket.wire:
            broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            cut = 0
            while context.socket.total < len(stream):
                broker.sendall(stream[cut : (cut := cut + int(random.choice([1, 2, 3, 50, 2000, 30_000])))])
                context.socket.fill()
                while context.socket.waiting:
                    if message := context.socket.plain_message():
                        got.append(message)
                    else:
                        assert not client.loop_read()
    assert [(each.topic, bytes(each.payload), each.retain, each.qos) for each in got] == sent
    assert sum(isinstance(each, PlainMessage) for each in got) > 30
