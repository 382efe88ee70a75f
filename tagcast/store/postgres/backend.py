"""PostgreSQL as the store's database."""

import weakref
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress

from tagcast.config.store import StoreConfig
from tagcast.errors import UserError
from tagcast.snapshot import Fitted
from tagcast.store.backend import Backend, Connection, Row, StoreError, StoreUnavailable, Writer
from tagcast.store.postgres.claims import Claims
from tagcast.store.postgres.connection import PostgresConnection
from tagcast.store.postgres.schema import FORMAT, version_of

_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_KEPT_OPEN = 2  # connections for reading, since logging in takes longer than most queries


class _Cache:
    """Fitted numbers in the database, so that a standby starts as quickly as a restart."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def read(self, sensor: str, horizons: Iterable[int]) -> Fitted:
        rows = self._db.execute("SELECT horizon, numbers FROM cache WHERE sensor = ?", [sensor])
        found: Fitted = dict(rows)
        return {horizon: found[horizon] for horizon in horizons} if found.keys() >= set(horizons) else {}

    def write(self, sensor: str, fitted: Fitted) -> None:
        self._db.executemany(
            "INSERT INTO cache VALUES (?, ?, ?) ON CONFLICT (sensor, horizon) DO UPDATE SET numbers = excluded.numbers",
            [(sensor, horizon, numbers) for horizon, numbers in fitted.items()],
        )

    def rename(self, sensor: str, new_name: str) -> None:
        self._db.execute("DELETE FROM cache WHERE sensor = ?", [new_name])
        self._db.execute("UPDATE cache SET sensor = ? WHERE sensor = ?", [new_name, sensor])


class _ClaimedWriter(Writer):
    def __init__(self, db: PostgresConnection, claims: Claims) -> None:
        self.db, self.cache = db, _Cache(db)
        self._connection, self._claims = db, claims

    def begin(self) -> None:
        self._claims.begin(self._connection)

    def require_unclaimed(self, sensor: str) -> None:
        query = "SELECT host FROM claims JOIN processes ON id = holder WHERE sensor = ? AND id <> ?"
        for (host,) in self.db.execute(query, [sensor, self._claims.id]):
            raise StoreError(f"{sensor} cannot be renamed while tagcast on {host} runs it; stop or reload that first")

    def follow_copied_ids(self) -> None:
        query = "SELECT table_name FROM information_schema.columns WHERE table_schema = ? AND is_identity = 'YES'"
        for (table,) in self.db.execute(query, ["tagcast_store"]).fetchall():
            self.db.execute(f"SELECT setval(pg_get_serial_sequence(?, 'id'), max(id)) FROM {table}", [table])


class Postgres(Backend):
    """`sensors` are the config's. A service gives the `claims` that it has taken; otherwise a writer takes its own."""

    def __init__(self, config: StoreConfig, sensors: Collection[str], claims: Claims | None = None) -> None:
        self.name = config.location
        self._config, self._sensors, self._claims = config, sensors, claims
        self._idle: deque[PostgresConnection] = deque()
        self._is_up_to_date = False
        weakref.finalize(self, _close_all, self._idle)

    def exists(self) -> bool:
        with self._snapshot() as db:
            return version_of(db) > 0

    @contextmanager
    def reader(self) -> Iterator[Connection]:
        with self._snapshot() as db:
            if not self._is_up_to_date:
                version = version_of(db)
                if not version:
                    raise UserError(f"there is no store in {self.name} yet: the sensors have not run")
                if version < FORMAT:
                    raise UserError(f"{self.name} is from an older tagcast; `tagcast run` brings it up to date")
                self._is_up_to_date = True
            yield db

    @contextmanager
    def writer(self, sensors: Collection[str] | None) -> Iterator[Writer]:
        with ExitStack() as held:
            claims = self._claims
            if claims is None:
                claims = held.enter_context(closing(Claims(self._config)))
                wanted = self._sensors if sensors is None else sensors
                if wanted and not claims.take([wanted]):
                    hosts = ", ".join(sorted(set(claims.holders().values())))
                    raise StoreError(f"another tagcast, on {hosts}, is running these sensors on {self.name}; stop it")
            yield _ClaimedWriter(held.enter_context(closing(claims.connect())), claims)

    def explained(self) -> AbstractContextManager[None]:
        """Its connections do that themselves."""
        return nullcontext()

    def home(self, db: Connection) -> str:
        return f"the PostgreSQL store {db.execute('SELECT id FROM store').fetchone()[0]}"

    def all_rows(self, db: Connection, query: str) -> Iterable[Row]:
        assert isinstance(db, PostgresConnection)
        return db.stream(query)

    @contextmanager
    def _snapshot(self) -> Iterator[PostgresConnection]:
        db = self._begin_reading()
        try:
            yield db
            db.commit()
        except BaseException:
            db.close()
            raise
        if len(self._idle) < _KEPT_OPEN:
            self._idle.append(db)
        else:
            db.close()

    def _begin_reading(self) -> PostgresConnection:
        with suppress(IndexError, StoreUnavailable):  # none is idle, or the server has ended it meanwhile
            db = self._idle.pop()
            db.execute(_SNAPSHOT)
            return db
        db = self._claims.connect() if self._claims else PostgresConnection(self._config)
        db.execute(_SNAPSHOT)
        return db


def _close_all(connections: Iterable[PostgresConnection]) -> None:
    for each in connections:
        each.close()
