"""Holds acknowledgements back until the lab results that they stand for are on disk."""

from collections import deque
from collections.abc import Callable
from functools import partial

Action = Callable[[], object]


class Receipts:
    """Actions that wait for the store. They run in their order, as MQTT demands of acknowledgements.

    It serves one connection. The broker sends again what is unacknowledged when that ends.
    """

    def __init__(self, when_stored: Callable[[Callable[[], None]], None], wake: Callable[[], None]) -> None:
        self._when_stored, self._wake = when_stored, wake
        self._requested = self._stored = 0  # saves
        self._waiting: deque[tuple[int, Action]] = deque()

    def await_store(self) -> None:
        """Holds every later action until all that has been delivered so far is on disk."""
        self._requested += 1
        self._when_stored(partial(self._note_stored, self._requested))

    def then(self, action: Action) -> None:
        self._waiting.append((self._requested, action))

    def run_due(self) -> None:
        while self._waiting and self._waiting[0][0] <= self._stored:
            self._waiting.popleft()[1]()

    def _note_stored(self, save: int) -> None:
        """Runs on the engine's thread."""
        self._stored = max(self._stored, save)
        self._wake()
