"""Decides which process runs each sensor: whoever holds its claim in the database.

A process's claims last as long as its lease, which it keeps renewing. Counted from the last renewal that it sent, it
gives up after `GIVE_UP_AFTER`, is silent from `SILENT_AFTER` on, and can be replaced only after `LEASE`. So the
machines' clocks need not agree, and one that was frozen knows on waking that it must say nothing.
"""

import math
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Collection, Iterable
from contextlib import suppress

from tagcast.config.store import StoreConfig
from tagcast.store.backend import StoreError, StoreUnavailable
from tagcast.store.postgres.connection import PostgresConnection
from tagcast.store.postgres.schema import WRITING, migrate

RENEW_EVERY, GIVE_UP_AFTER, SILENT_AFTER, LEASE = 0.5, 4.0, 6.0, 8.0  # seconds
_UNTIL = f"clock_timestamp() + interval '{LEASE} seconds'"
# One that was frozen or cut off in a transaction still holds the writers' lock.
_END_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = current_user
    AND application_name IN (SELECT 'tagcast ' || id FROM processes WHERE expires < clock_timestamp())
"""
_END_LEASES = """
    DELETE FROM processes
    WHERE id IN (SELECT id FROM processes WHERE expires < clock_timestamp() FOR UPDATE SKIP LOCKED)
"""


class Claims:
    """One lease, from its start until it is lost or closed. Its methods are for any thread.

    A service gives its `instance`, which names its clients on a broker. Of services with the same one, only one can
    hold claims. `replaces` is an earlier lease of this process, under which nothing runs any more.
    """

    def __init__(self, config: StoreConfig, instance: str | None = None, replaces: str = "") -> None:
        self.id = uuid.uuid4().hex
        self.loss: StoreError | None = None  # why it has ended
        self._config, self._instance = config, instance
        self._connections: weakref.WeakSet[PostgresConnection] = weakref.WeakSet()
        self._lock, self._taking, self._ended = threading.Lock(), threading.Lock(), threading.Event()
        self._renewed = (-math.inf, -math.inf)  # by the monotonic clock and by the wall clock
        self._db, self._renewals = self.connect(), self.connect()
        try:
            migrate(self._db)
            self._begin(replaces)
        except StoreError:
            self._disconnect()
            raise
        for job in (self._keep_renewing, self._watch):
            threading.Thread(target=job, name="claims", daemon=True).start()

    def is_valid(self) -> bool:
        """Whether no other process can have taken over yet, so that this one may publish and write."""
        return self._age() < SILENT_AFTER

    def connect(self) -> PostgresConnection:
        """A connection that fails as soon as the lease is lost, even on a link that just hangs."""
        db = PostgresConnection(self._config, f"tagcast {self.id}")
        with self._lock:
            self._connections.add(db)
        if self.loss:
            db.abort()
        return db

    def begin(self, db: PostgresConnection) -> None:
        """Begins a transaction that writes. Nobody can take over until it has ended."""
        db.execute("BEGIN")
        db.execute(WRITING)
        if not db.execute("SELECT 1 FROM processes WHERE id = ? FOR KEY SHARE", [self.id]).fetchone():
            raise self._expired()

    def take(self, groups: Iterable[Collection[str]]) -> set[str]:
        """Claims each group of sensors that is wholly free or ours, and gives the sensors of those."""
        with self._taking:
            self.begin(self._db)
            others = self._others()
            taken = {name for group in groups if others.keys().isdisjoint(group) for name in group}
            if taken and not self._take_instance():
                taken = set()
            self._db.execute(
                "INSERT INTO claims (sensor, holder) SELECT unnest(?::text[]), ? "
                "ON CONFLICT (sensor) DO UPDATE SET holder = excluded.holder",
                [sorted(taken), self.id],
            )
            self._db.commit()
            return taken

    def keep_only(self, sensors: Collection[str]) -> None:
        """Lets go of the others. Call it once they have stopped."""
        with self._taking:
            query = "UPDATE claims SET holder = NULL WHERE holder = ? AND sensor <> ALL(?::text[])"
            self._db.execute(query, [self.id, list(sensors)])

    def holders(self) -> dict[str, str]:
        """By sensor: the machine of the other process that runs it."""
        with self._taking:
            return self._others()

    def note_heard(self, until: int) -> None:
        """Tells a successor that all connections were up at this time, so that it need catch up only from there."""
        with self._taking:
            self._db.execute("UPDATE claims SET heard_until = ? WHERE holder = ?", [until, self.id])

    def heard_until(self, sensors: Collection[str]) -> int | None:
        """The earliest that was noted for any of these."""
        with self._taking:
            query = "SELECT min(heard_until) FROM claims WHERE sensor = ANY(?::text[])"
            until: int | None = self._db.execute(query, [list(sensors)]).fetchall()[0][0]
            return until

    def close(self) -> None:
        """Frees the claims at once. If the database is away, they run out."""
        self._renewed, lost = (-math.inf, -math.inf), self.loss
        self._ended.set()
        if not lost:
            deadline = threading.Timer(GIVE_UP_AFTER, self._abort)
            deadline.start()
            with suppress(StoreError):
                self._renewals.execute("DELETE FROM processes WHERE id = ?", [self.id])
            deadline.cancel()
        self._disconnect()

    def _begin(self, replaces: str) -> None:
        db = self._renewals
        self.store_id: str = db.execute("SELECT id FROM store").fetchall()[0][0]
        db.execute("UPDATE processes SET expires = '-infinity' WHERE id = ?", [replaces])
        self._end_expired()
        sent = time.monotonic(), time.time()
        db.execute(
            f"INSERT INTO processes (id, host, is_service, expires) VALUES (?, ?, ?, {_UNTIL})",
            [self.id, socket.gethostname(), self._instance is not None],
        )
        self._renewed = sent

    def _keep_renewing(self) -> None:
        try:
            while not self._ended.wait(RENEW_EVERY):
                sent = time.monotonic(), time.time()
                renewal = self._renewals.execute(f"UPDATE processes SET expires = {_UNTIL} WHERE id = ?", [self.id])
                if not renewal.rowcount or not self.is_valid():
                    raise self._expired()
                if not self._ended.is_set():
                    self._renewed = sent
                self._end_expired()
        except StoreError as error:
            self._lose(error)

    def _watch(self) -> None:
        """A renewal that hangs cannot notice that itself."""
        while not self._ended.wait(RENEW_EVERY / 5):
            if self._age() >= GIVE_UP_AFTER:
                self._lose(StoreUnavailable(f"{self._db.name} has not confirmed our claim for {GIVE_UP_AFTER:g} s"))

    def _age(self) -> float:
        """The monotonic clock may stop while a machine is suspended, and the wall clock may be set back."""
        monotonic, wall = self._renewed
        return max(time.monotonic() - monotonic, time.time() - wall)

    def _expired(self) -> StoreUnavailable:
        self._renewed = (-math.inf, -math.inf)
        return StoreUnavailable(f"our claim in {self._db.name} has run out")

    def _lose(self, error: StoreError) -> None:
        if not self._ended.is_set():
            self.loss = error
            self._ended.set()
            self._abort()

    def _end_expired(self) -> None:
        self._renewals.execute(_END_SESSIONS)
        self._renewals.execute(_END_LEASES)

    def _others(self) -> dict[str, str]:
        query = "SELECT sensor, host FROM claims JOIN processes ON id = holder WHERE id <> ?"
        return {row["sensor"]: row["host"] for row in self._db.execute(query, [self.id])}

    def _take_instance(self) -> bool:
        if self._instance is None:
            return True
        if self._db.execute(
            "SELECT 1 FROM processes WHERE instance = ? AND id <> ?", [self._instance, self.id]
        ).rowcount:
            return False
        self._db.execute("UPDATE processes SET instance = ? WHERE id = ?", [self._instance, self.id])
        return True

    def _all_connections(self) -> list[PostgresConnection]:
        with self._lock:
            return list(self._connections)

    def _abort(self) -> None:
        for each in self._all_connections():
            each.abort()

    def _disconnect(self) -> None:
        self._abort()
        for each in self._all_connections():
            each.close()
