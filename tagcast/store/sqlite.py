"""The store as an SQLite file in the state folder, which is the default."""

import socket
import sqlite3
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from tagcast.errors import UserError
from tagcast.store.backend import Backend, Connection, Writer
from tagcast.store.cache import FittedCache
from tagcast.store.database import FILE_NAME, connect, explained, lock, migrated_copy, read_only, version_of
from tagcast.store.migrations import STEPS


class _FileWriter(Writer):
    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.db, self.cache = db, FittedCache(folder)

    def begin(self) -> None:
        self.db.execute("BEGIN IMMEDIATE")


class Sqlite(Backend):
    """A store of an older format is read through a temporary copy, and converted when it is first written to."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.name = str(self.path)
        self._readable: Path | None = None
        self._opening = threading.Lock()

    def exists(self) -> bool:
        return self.path.is_file()

    @contextmanager
    def reader(self) -> Iterator[Connection]:
        with self.explained(), closing(read_only(self._up_to_date())) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writer(self, sensors: Collection[str] | None) -> Iterator[Writer]:
        with lock(self.path.parent, sensors), closing(connect(self.path)) as db:
            db.row_factory = sqlite3.Row
            yield _FileWriter(db, self.path.parent)

    def explained(self) -> AbstractContextManager[None]:
        return explained(self.path)

    def home(self, db: Connection) -> str:
        return f"{self.path.parent.resolve()} on {socket.gethostname()}"

    def _up_to_date(self) -> Path:
        with self._opening:
            if self._readable is None:
                if not self.exists():
                    raise UserError(f"there is no store in {self.path.parent} yet: the sensors have not run")
                with closing(read_only(self.path)) as db:
                    readable, version = self.path, version_of(db, self.path)
                if version < len(STEPS):
                    readable = Path(mkdtemp(prefix="tagcast-")) / FILE_NAME
                    weakref.finalize(self, rmtree, readable.parent, ignore_errors=True)
                    migrated_copy(self.path, readable)
                self._readable = readable
            return self._readable
