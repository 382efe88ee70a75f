"""The thread on which links to a broker do their work."""

import contextlib
import selectors
import socket
import threading
import time
from operator import attrgetter
from typing import Protocol


class Link(Protocol):
    """What a thread asks of its links. An open one has its socket in the thread's selector, with itself as the data."""

    @property
    def has_socket(self) -> bool: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def due(self) -> float:
        """The monotonic time at which it next has work."""

    def take_input(self) -> None:
        """Its socket is ready."""

    def attend(self, selector: selectors.BaseSelector) -> None:
        """Does the work that is due. Only connecting and leaving wait for the broker."""


class LinkThread:
    """Runs for as long as it has links. All are to one broker, so while one waits for it, the others lose little."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._links: list[Link] = []
        self._lock = threading.Lock()
        self._waker: socket.socket | None = None

    def add(self, link: Link) -> None:
        with self._lock:
            if not self._links:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
            self._links = [*self._links, link]
        self.wake()

    def wake(self) -> None:
        """Has it look again at what is due. For any thread."""
        waker = self._waker
        if waker:
            with contextlib.suppress(OSError):
                waker.send(b"!")

    def _run(self) -> None:
        woken, self._waker = socket.socketpair()
        with woken, self._waker, selectors.DefaultSelector() as selector:
            self._waker.setblocking(False)
            selector.register(woken, selectors.EVENT_READ)
            while links := self._remaining():
                for key, _ in selector.select(min(link.due for link in links) - time.monotonic()):
                    if key.data:
                        key.data.take_input()
                    else:
                        woken.recv(4096)
                now = time.monotonic()
                due = sorted((link for link in links if link.due <= now), key=attrgetter("due"))
                to_serve = [link for link in due if link.has_socket]
                to_connect = [link for link in due if not link.has_socket]
                for link in (*to_serve, *to_connect[:1]):  # one at a time, so that the open ones are kept alive
                    link.attend(selector)

    def _remaining(self) -> list[Link]:
        with self._lock:
            self._links = [link for link in self._links if not link.has_ended]
            return self._links
