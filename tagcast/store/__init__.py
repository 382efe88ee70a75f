"""The store: facts in SQLite, from which every model can be rebuilt."""

from tagcast.store.database import FILE_NAME, StoreError, backup, is_locked, lock
from tagcast.store.reader import StoreReader, Table
from tagcast.store.renaming import rename_in_snapshot
from tagcast.store.store import Store

__all__ = [
    "FILE_NAME",
    "Store",
    "StoreError",
    "StoreReader",
    "Table",
    "backup",
    "is_locked",
    "lock",
    "rename_in_snapshot",
]
