"""A connection's health, written from its network threads."""

import threading
from collections import Counter
from weakref import WeakSet

from tagcast.adapters.base import Health
from tagcast.reasons import Reason
from tagcast.reasons.connections import UP

# All are there from the start, so that the table never changes size under a reader.
_COUNTS = ("received", "published", "malformed", "bad_stamps", "dropped", "reconnects", "errors")


class HealthTracker:
    """Keeps one `Health` for one or more links. It is up when all of them are."""

    def __init__(self, *more_counts: str) -> None:
        self.health = Health(counts=Counter(dict.fromkeys(_COUNTS + more_counts, 0)))
        self._links: dict[object, Reason] = {}
        self._states: Counter[Reason] = Counter()  # how many links are in each
        self._forgotten: WeakSet[object] = WeakSet()
        self._lock = threading.Lock()

    def link(self, link: object, state: Reason) -> None:
        with self._lock:
            if link in self._forgotten:
                return
            if link in self._links:
                self._states[self._links[link]] -= 1
            self._links[link] = state
            self._states[state] += 1
            self.health.state = self._worst_state()

    def forget(self, link: object) -> None:
        """A link that is being closed for good no longer counts. At least one must stay."""
        with self._lock:
            self._forgotten.add(link)
            self._states[self._links.pop(link)] -= 1
            self.health.state = self._worst_state()

    def _worst_state(self) -> Reason:
        self._states = +self._states
        return min(self._states, key=lambda each: (each.code in UP, each.code))

    def count(self, what: str, many: int = 1) -> None:
        with self._lock:
            self.health.counts[what] += many

    def problem(self, why: Reason | None, *keys: str) -> None:
        """Say what is wrong with these tags or outputs, or with None that nothing is."""
        with self._lock:
            known = self.health.problems
            if any(known.get(key) != why for key in keys):
                # A new table each time, since another thread may be reading the old one.
                changed = known.copy()
                for key in keys:
                    if why:
                        changed[key] = why
                    else:
                        changed.pop(key, None)
                self.health.problems = changed
