"""The store: facts in SQLite, from which every model can be rebuilt."""

from tagcast.adapters.store.database import FILE_NAME, StoreError, backup, lock
from tagcast.adapters.store.reader import StoreReader, Table
from tagcast.adapters.store.store import Store

__all__ = ["FILE_NAME", "Store", "StoreError", "StoreReader", "Table", "backup", "lock"]
