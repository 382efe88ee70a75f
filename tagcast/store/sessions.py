"""The sessions in which brokers keep the sensors' lab results."""

from collections.abc import Mapping
from typing import NamedTuple

from tagcast.store.backend import Connection


class Session(NamedTuple):
    """A client id that has been used, with the sensors whose results went to it."""

    client_id: str
    home: str  # where the store was then
    sensors: set[str]


class StoredSessions:
    """Use it inside a transaction. `home` is where the store is now."""

    def __init__(self, db: Connection, home: str) -> None:
        self._db, self.home = db, home

    def save(self, client_ids: Mapping[str, str]) -> None:
        """By sensor. Each id then serves these sensors alone."""
        self.forget(*set(client_ids.values()))
        rows = [(sensor, client_id, self.home) for sensor, client_id in client_ids.items()]
        self._db.executemany("INSERT INTO sessions (sensor, client_id, home) VALUES (?, ?, ?)", rows)

    def others(self, client_ids: Mapping[str, str]) -> list[Session]:
        """The sessions that these sensors have had under other ids."""
        sessions: dict[str, Session] = {}
        for sensor, client_id, home in self._db.execute("SELECT sensor, client_id, home FROM sessions").fetchall():
            sessions.setdefault(client_id, Session(client_id, home, set())).sensors.add(sensor)
        in_use = set(client_ids.values())
        return [each for each in sessions.values() if each.client_id not in in_use and each.sensors & client_ids.keys()]

    def forget(self, *client_ids: str) -> None:
        self._db.executemany("DELETE FROM sessions WHERE client_id = ?", [(each,) for each in client_ids])
