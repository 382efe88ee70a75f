"""Which database a config's store is in."""

from importlib.util import find_spec
from pathlib import Path

from tagcast.config import Plant
from tagcast.store.backend import Backend, StoreError
from tagcast.store.sqlite import Sqlite

Location = Plant | Path | Backend  # a path is a state folder


def backend_at(location: Location) -> Backend:
    if isinstance(location, Backend):
        return location
    if isinstance(location, Path):
        return Sqlite(location)
    if location.store is None:
        return Sqlite(location.state_dir)
    require_driver()
    from tagcast.store.postgres.backend import Postgres

    return Postgres(location.store, list(location.sensors))


def require_driver() -> None:
    if find_spec("psycopg") is None:
        raise StoreError('[store] needs the driver for PostgreSQL: pip install ".[postgres]"')
