"""The store: facts in SQLite, from which every model can be rebuilt."""

from tagcast.adapters.store.database import FILE_NAME, StoreError, backup
from tagcast.adapters.store.history import History
from tagcast.adapters.store.store import Store

__all__ = ["FILE_NAME", "History", "Store", "StoreError", "backup"]
