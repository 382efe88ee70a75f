"""A socket that is read in bulk, and the means to have paho use one.

paho reads three times for each message, and after every system call its thread must wait for the interpreter while
sensors are ticking. Read that way, a large plant's values back up until the broker drops them.

paho also spends more time on a small message than all that tagcast does with it. Nearly all are values at QoS 0, which
need no answer and leave no trace in a session, so those are taken from the buffer without it. Both steps rely on how
paho reads its socket, which is why its minor version is pinned. `benchmarks/intake.py` measures the rate.
"""

import socket
import ssl
from collections import deque
from typing import Any, NamedTuple

import paho.mqtt.client as paho

_CHUNK = 120_000  # bytes; below the size at which memory is asked of the system afresh
_PUBLISH, _RETAINED = 0x30, 0x01  # a packet's first byte
_MORE = 0x80  # in each byte of its length but the last


class PlainMessage(NamedTuple):
    """One at QoS 0, with the attributes of paho's."""

    topic: str
    payload: bytes
    retain: bool
    qos: int = 0
    mid: int = 0
    dup: bool = False


Message = PlainMessage | paho.MQTTMessage


class BufferedSocket:
    """Takes all that has arrived in `fill`, and hands it out in `recv`. The rest is the real socket's."""

    def __init__(self, wire: socket.socket, capacity: int) -> None:
        self.wire, self._capacity = wire, capacity
        self.waiting = 0  # bytes that have been read and not yet handed out
        self.total = 0  # bytes that have been read
        self._chunk, self._at = b"", 0
        self._head, self._body = b"", 0  # of the packet that is being handed out: its start, or else the bytes to come
        self._chunks: deque[bytes] = deque()
        self._ended = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wire, name)

    def do_handshake(self) -> None:
        if isinstance(self.wire, ssl.SSLSocket):
            self.wire.do_handshake()

    def fill(self) -> None:
        try:
            while not self._ended and self.waiting < self._capacity:
                data = self.wire.recv(_CHUNK)
                self._chunks.append(data)
                self.waiting += len(data)
                self.total += len(data)
                self._ended = not data
                if len(data) < _CHUNK and not isinstance(self.wire, ssl.SSLSocket):  # TLS yields one record a call
                    return
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            self._ended = True  # what came before the fault is still handed out

    def recv(self, size: int) -> bytes:
        if self._at == len(self._chunk):
            if self._chunks:
                self._chunk, self._at = self._chunks.popleft(), 0
            elif not self._ended:
                raise BlockingIOError
        data = self._chunk[self._at : self._at + min(size, self._body or 1)]
        self._at += len(data)
        self.waiting -= len(data)
        if self._body:
            self._body -= len(data)
            return data
        self._head += data
        if len(self._head) > 1 and self._head[-1] < _MORE:  # the packet's length is complete
            self._body = sum(byte % _MORE * _MORE**place for place, byte in enumerate(self._head[1:]))
            self._head = b""
        return data

    def plain_message(self) -> PlainMessage | None:
        """Takes the next packet if it is a sound message at QoS 0, small, and all there. Any other is left to paho."""
        chunk, at = self._chunk, self._at
        if self._head or self._body or len(chunk) - at < 5 or chunk[at] & ~_RETAINED != _PUBLISH:
            return None
        start, length = at + 2, chunk[at + 1]
        if length >= _MORE:
            start, length = at + 3, length - _MORE + chunk[at + 2] * _MORE
        end, topic_end = start + length, start + 2 + chunk[start] * 256 + chunk[start + 1]
        if chunk[start - 1] >= _MORE or not start + 2 < topic_end <= end <= len(chunk):
            return None
        try:
            topic = chunk[start + 2 : topic_end].decode()
        except UnicodeDecodeError:
            return None
        self._at = end
        self.waiting -= end - at
        return PlainMessage(topic, chunk[topic_end:end], chunk[at] > _PUBLISH)


class BufferingContext:
    """Given to paho's `tls_set_context`, its one hook for wrapping a socket. Without `tls`, nothing is encrypted."""

    check_hostname = True  # tells paho to leave that check to `tls`
    socket: BufferedSocket  # once paho has connected

    def __init__(self, tls: ssl.SSLContext | None, capacity: int) -> None:
        self._tls, self._capacity = tls, capacity

    def wrap_socket(self, wire: Any, **options: Any) -> BufferedSocket:
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = BufferedSocket(self._tls.wrap_socket(wire, **options) if self._tls else wire, self._capacity)
        return self.socket
