"""A connection to PostgreSQL that takes the same statements as one to SQLite, and gives the same rows."""

import re
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo
from psycopg.errors import ConnectionTimeout
from psycopg.types.numeric import FloatDumper
from psycopg.types.string import StrDumperUnknown

from tagcast.config.store import StoreConfig
from tagcast.store.backend import LoginRefused, StoreError, StoreUnavailable, Values

_PLACEHOLDER = re.compile(r"'[^']*'|::|\?|:(\w+)")  # texts and casts are matched too, so as to be passed over
_CONNECT_SECONDS = 5
_SESSION = """
    SET search_path = tagcast_store;
    SET client_min_messages = warning;
    SET extra_float_digits = 3;
    SET default_transaction_isolation = 'read committed';
"""


class Row(tuple[Any, ...]):
    """Like sqlite3's: its cells go by place and by name."""

    places: dict[str, int]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.places[key] if isinstance(key, str) else key)


class _FloatDumper(FloatDumper):
    """NaN is stored as null, as in SQLite. PostgreSQL's own NaN would sort above every number in a user's query."""

    def dump(self, obj: Any) -> Any:
        return None if obj != obj else super().dump(obj)


class _TextDumper(StrDumperUnknown):
    """PostgreSQL's text cannot hold a NUL, which a peer may put into a heat id."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class PostgresConnection:
    """Transactions are begun and ended by statements. Every failure is a `StoreError`."""

    def __init__(self, config: StoreConfig, application: str = "tagcast") -> None:
        self.name = config.location
        self._closing = threading.Lock()
        self._db = _connect(config, application)
        self._db.adapters.register_dumper(float, _FloatDumper)
        self._db.adapters.register_dumper(str, _TextDumper)
        self.execute_script(_SESSION)

    def execute(self, statement: str, values: Values = (), /) -> psycopg.Cursor[Row]:
        with self._explained():
            return self._db.execute(_translated(statement), values, binary=True)

    def executemany(self, statement: str, rows: Iterable[Values], /) -> None:
        with self._explained():
            self._db.cursor().executemany(_translated(statement), rows)

    def stream(self, statement: str) -> Iterator[Row]:
        """Rows as they come, for more than fit in memory."""
        with self._explained():
            yield from self._db.cursor().stream(_translated(statement))

    def execute_script(self, statements: str) -> None:
        with self._explained():
            self._db.execute(statements.encode())

    def commit(self) -> None:
        if self._db.info.transaction_status == pq.TransactionStatus.INERROR:  # it would roll back without a word
            raise StoreUnavailable(f"the database {self.name} has ended a transaction")
        with self._explained():
            self._db.commit()

    def rollback(self) -> None:
        with suppress(psycopg.Error):  # a lost connection has been rolled back by the server
            self._db.rollback()

    def abort(self) -> None:
        """Makes a statement that waits on a dead link fail at once. For any thread."""
        with (
            self._closing,
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=socket.dup(self._db.fileno())) as link,
        ):
            link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError | psycopg.InternalError | psycopg.InterfaceError):
                raise _unavailable(self.name, error) from error
            raise StoreError(f"cannot use the database {self.name}: {_detail(error)}") from error


def _connect(config: StoreConfig, application: str) -> psycopg.Connection[Row]:
    """A failure to connect carries no code. It is a refusal if the server is up, and fails us a second time."""
    try:
        settings = make_conninfo(config.url, connect_timeout=_CONNECT_SECONDS, application_name=application)
    except psycopg.ProgrammingError as error:
        raise StoreError(f"store.url: {_detail(error)}") from None
    password = config.password.reveal() if config.password else None

    def connect() -> psycopg.Connection[Row]:
        return psycopg.connect(
            settings, autocommit=True, row_factory=_row_maker, password=password, client_encoding="utf8"
        )

    try:
        return connect()
    except psycopg.OperationalError as error:
        if isinstance(error, ConnectionTimeout) or pq.PGconn.ping(settings.encode()) != pq.Ping.OK:
            raise _unavailable(config.location, error) from error
    try:
        return connect()
    except psycopg.OperationalError as error:
        raise LoginRefused(f"the database {config.location} refuses us: {_detail(error)}") from error


def _unavailable(name: str, error: psycopg.Error) -> StoreUnavailable:
    return StoreUnavailable(f"the database {name} is not available: {_detail(error)}")


def _detail(error: psycopg.Error) -> str:
    return " ".join(str(error).partition("\n")[0].split())


def _row_maker(cursor: psycopg.Cursor[Any]) -> type[Row]:
    return _row_class(tuple(column.name for column in cursor.description or ()))


@lru_cache(maxsize=256)
def _row_class(names: Sequence[str]) -> type[Row]:
    return type("Row", (Row,), {"places": {name: place for place, name in enumerate(names)}})


@lru_cache(maxsize=1024)
def _translated(statement: str) -> bytes:
    """From SQLite's placeholders to psycopg's.

    >>> _translated("SELECT ?, :name, 'why?', 1::text")
    b"SELECT %s, %(name)s, 'why?', 1::text"
    """

    def placeholder(found: re.Match[str]) -> str:
        if found[1]:
            return f"%({found[1]})s"
        return "%s" if found[0] == "?" else found[0]

    return _PLACEHOLDER.sub(placeholder, statement).encode()
