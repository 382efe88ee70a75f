"""A connection's health, written from its network threads."""

import threading
from collections import Counter

from tagcast.adapters.base import Health

# All are there from the start, so that the table never changes size under a reader.
_COUNTS = ("received", "published", "malformed", "bad_stamps", "dropped", "reconnects", "errors")


class Board:
    """Keeps one `Health` for one or more links. It is up when all of them are."""

    def __init__(self, *more_counts: str) -> None:
        self.health = Health(counts=Counter(dict.fromkeys(_COUNTS + more_counts, 0)))
        self._links: dict[object, tuple[bool, str]] = {}
        self._lock = threading.Lock()

    def link(self, link: object, up: bool, detail: str) -> None:
        with self._lock:
            self._links[link] = (up, detail)
            worst_up, self.health.detail = min(self._links.values())
            self.health.up = worst_up

    def count(self, what: str, many: int = 1) -> None:
        with self._lock:
            self.health.counts[what] += many

    def problem(self, text: str | None, *keys: str) -> None:
        """Say what is wrong with these tags or outputs, or with None that nothing is."""
        with self._lock:
            known = self.health.problems
            if any(known.get(key) != text for key in keys):
                # A new table each time, for the same reason.
                changed = known | dict.fromkeys(keys, text or "")
                for key in () if text else set(keys):
                    del changed[key]
                self.health.problems = changed
