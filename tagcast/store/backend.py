"""What the store asks of a database. Its statements are written once, in the SQL that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from tagcast.errors import UserError
from tagcast.snapshot import Fitted

Values = Sequence[Any] | Mapping[str, Any]  # for a statement's `?` or `:name`
Row = Any  # its cells go by place and by name

# Each table, with the key by which a new row replaces an old one. One that is referred to comes first.
KEYS: dict[str, tuple[str, ...]] = {
    "layouts": (),
    "sensors": ("sensor",),
    "identities": ("sensor",),
    "configs": (),
    "statements": (),
    "inbox": (),
    "sessions": (),
    "results": ("sensor", "lab", "sample"),
    "inputs": ("sensor", "time"),
    "issued": ("sensor", "horizon", "time"),
    "forecasts": ("sensor", "time", "horizon"),
    "advice": ("sensor", "tag", "time"),
    "audit": (),
}


class StoreError(UserError):
    """The store cannot be used, so nothing that is received could be kept."""


class StoreUnavailable(StoreError):
    """The database cannot be reached just now, or another process has taken over. Trying again may help."""


class LoginRefused(StoreError):
    """The database is up, and will not let us in."""


def damaged(store: object, detail: str) -> StoreError:
    return StoreError(
        f"{store} is damaged ({detail}), and has been left as it is. Restore a backup, or move it away to start afresh"
    )


def too_new(store: object, version: int) -> StoreError:
    return StoreError(f"{store} is from a newer tagcast (store version {version}); upgrade tagcast to open it")


class Connection(Protocol):
    """The part of sqlite3's connection that the store uses."""

    def execute(self, statement: str, values: Values = ..., /) -> Any: ...

    def executemany(self, statement: str, rows: Iterable[Values], /) -> Any: ...

    def commit(self) -> None: ...

    def rollback(self) -> None: ...


class Cache(Protocol):
    """Keeps fitted numbers. Losing them costs only time at the next start."""

    def read(self, sensor: str, horizons: Iterable[int]) -> Fitted: ...

    def write(self, sensor: str, fitted: Fitted) -> None: ...

    def rename(self, sensor: str, new_name: str) -> None: ...


class Writer(ABC):
    """A connection that holds the claim on some sensors."""

    db: Connection
    cache: Cache

    @abstractmethod
    def begin(self) -> None:
        """Begins a transaction, once no other writer has one."""

    def require_unclaimed(self, sensor: str) -> None:
        """Raises StoreError if another process runs this sensor."""
        return

    def follow_copied_ids(self) -> None:
        """Has new rows get ids after those that a copy has brought."""
        return


class Backend(ABC):
    """One store's database. Making one connects nothing."""

    name: str  # for messages

    @abstractmethod
    def exists(self) -> bool:
        """Whether a store has been made there."""

    @abstractmethod
    def reader(self) -> AbstractContextManager[Connection]:
        """All that is read through it is of one moment. It never writes."""

    @abstractmethod
    def writer(self, sensors: Collection[str] | None) -> AbstractContextManager[Writer]:
        """Claims these sensors, or all, and creates the store or brings it up to date."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turns the database's failures into a `StoreError`."""

    @abstractmethod
    def home(self, db: Connection) -> str:
        """Where the store is, in words that tell it from any copy."""

    def all_rows(self, db: Connection, query: str) -> Iterable[Row]:
        """The rows of a query, which may be more than fit in memory."""
        rows: Iterable[Row] = db.execute(query)
        return rows

    @contextmanager
    def reading(self, subject: str) -> Iterator[None]:
        """Also turns a row that makes no sense into an error for the user."""
        try:
            with self.explained():
                yield
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(self.name, f"the record of {subject!r} cannot be read") from error
