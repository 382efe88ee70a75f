"""The forecasts and advice that wait to go out on one link."""

import threading
import time
from collections import deque

from tagcast.adapters.base import Outlet, wall_time
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.events import Advice, Forecast

MAX_WAITING = 100_000  # messages
STALLED_SECONDS = 2.0  # a message that waited longer goes out only if it is still valid

Output = tuple[Outlet, int]  # with the horizon


def output_of(outlet: Outlet, message: Forecast | Advice) -> Output:
    return outlet, message.horizon if isinstance(message, Forecast) else 0


class Outbox:
    """A bounded queue from the service's thread to the link's. While it is closed, messages are dropped and counted."""

    def __init__(self, tracker: HealthTracker, data_clock: bool) -> None:
        self._tracker, self._data_clock = tracker, data_clock
        self._queue: deque[tuple[float, Outlet, Forecast | Advice]] = deque()
        self._is_open = False
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, outlet: Outlet, message: Forecast | Advice) -> None:
        with self._lock:
            self._queue.append((time.monotonic(), outlet, message))
            if not self._is_open or len(self._queue) > MAX_WAITING:
                self._queue.popleft()  # the oldest: the newest must get through, as it may withdraw an older one
                self._tracker.count("dropped")

    def take(self) -> tuple[Outlet, Forecast | Advice] | None:
        """The oldest message that is still worth sending."""
        with self._lock:
            while self._queue:
                queued, outlet, message = self._queue.popleft()
                if time.monotonic() - queued <= STALLED_SECONDS or not self.has_expired(message):
                    return outlet, message
                self._tracker.count("dropped")
        return None

    def has_expired(self, message: Forecast | Advice) -> bool:
        return not self._data_clock and message.valid_until < wall_time()

    def open(self) -> None:
        self._is_open = True

    def close(self) -> None:
        with self._lock:
            self._tracker.count("dropped", len(self._queue))
            self._is_open = False
            self._queue.clear()
