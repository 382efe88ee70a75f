"""The store: facts in SQLite or PostgreSQL, from which every model can be rebuilt."""

from tagcast.store.backend import Backend, LoginRefused, StoreError, StoreUnavailable
from tagcast.store.copying import backup, copy_store
from tagcast.store.database import FILE_NAME, is_locked, lock
from tagcast.store.location import backend_at, require_driver
from tagcast.store.reader import StoreReader, Table
from tagcast.store.renaming import rename_in_snapshot
from tagcast.store.sessions import Session
from tagcast.store.store import Store

__all__ = [
    "FILE_NAME",
    "Backend",
    "LoginRefused",
    "Session",
    "Store",
    "StoreError",
    "StoreReader",
    "StoreUnavailable",
    "Table",
    "backend_at",
    "backup",
    "copy_store",
    "is_locked",
    "lock",
    "rename_in_snapshot",
    "require_driver",
]
