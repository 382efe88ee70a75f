"""A socket that is read in bulk, and the means to have paho use one.

paho reads three times for each message, and after every system call its thread must wait for the interpreter while
sensors are ticking. Read that way, a large plant's values back up until the broker drops them.
"""

import io
import socket
import ssl
from collections import deque
from typing import Any

_CHUNK = 120_000  # bytes; below the size at which memory is asked of the system afresh


class BufferedSocket:
    """Takes all that has arrived in `fill`, and hands it out in `recv`. The rest is the real socket's."""

    def __init__(self, wire: socket.socket, capacity: int) -> None:
        self.wire, self._capacity = wire, capacity
        self.waiting = 0  # bytes that have been read and not yet handed out
        self.total = 0  # bytes that have been read
        self._chunk = io.BytesIO()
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
                self._chunks.append(data := self.wire.recv(_CHUNK))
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
        data = self._chunk.read(size)
        if not data:
            if self._chunks:
                self._chunk = io.BytesIO(self._chunks.popleft())
                data = self._chunk.read(size)
            elif not self._ended:
                raise BlockingIOError
        self.waiting -= len(data)
        return data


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
