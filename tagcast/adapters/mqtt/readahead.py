"""A paho client that reads its socket in bulk."""

import io
import ssl
from collections import deque

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

_CHUNK = 120_000  # below the size at which memory is asked of the system afresh


class ReadAheadClient(paho.Client):
    """paho reads three times per message, and after each read waits for any busy Python thread to let it go on.

    While models were fitted, it would fall so far behind that the broker dropped messages. Should paho rename the one
    method that is replaced here, it reads as before.
    """

    def __init__(self, name: str, keep_session: bool, most_ahead: int) -> None:
        # The protocol is left at version 3.1.1, which every broker speaks.
        super().__init__(CallbackAPIVersion.VERSION2, name, clean_session=not keep_session, reconnect_on_failure=False)
        self.ahead = 0  # bytes read from the socket that paho has yet to take
        self.readable = False  # set by whoever waits on the socket
        self.most_ahead = most_ahead
        self._chunk = io.BytesIO()
        self._chunks: deque[bytes] = deque()
        self._ended = False

    def _sock_recv(self, bufsize: int) -> bytes:
        if self.readable:
            self._fill()
        data = self._chunk.read(bufsize)
        if not data:
            if not self._chunks:
                if self._ended:
                    return b""
                raise BlockingIOError
            self._chunk = io.BytesIO(self._chunks.popleft())
            data = self._chunk.read(bufsize)
        self.ahead -= len(data)
        return data

    def _fill(self) -> None:
        self.readable = False
        try:
            while not self._ended and self.ahead < self.most_ahead:
                self._chunks.append(data := super()._sock_recv(_CHUNK))
                self.ahead += len(data)
                self._ended = not data
                if len(data) < _CHUNK and not isinstance(self.socket(), ssl.SSLSocket):  # TLS yields one record
                    return
        except BlockingIOError:
            pass
        except OSError:
            self._ended = True  # what came before the fault is still delivered
