"""Copies a store: to a backup file, or from one database to another."""

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tagcast.errors import UserError
from tagcast.store.backend import KEYS, Backend
from tagcast.store.database import copy_file, explained
from tagcast.store.location import Location, backend_at
from tagcast.store.sqlite import Sqlite

_AT_A_TIME = 1000  # rows


def copy_store(source: Location, target: Location, moving: bool = True) -> int:
    """Copies all, as of one moment, or nothing. The target must be empty. Gives the number of lab results.

    If the service is `moving` there, it inherits the source's sessions at brokers, with the results that wait in them.
    """
    source, target = _existing(source), backend_at(target)
    with source.reader() as old, target.explained(), target.writer(None) as new:
        new.begin()
        if any(new.db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in KEYS):
            raise UserError(f"{target.name} already holds a store, and has been left as it is; name an empty one")
        for table in KEYS:
            columns = [f'"{each[0]}"' for each in old.execute(f"SELECT * FROM {table} LIMIT 0").description]
            names, places = ", ".join(columns), ", ".join("?" * len(columns))
            rows = map(tuple, source.all_rows(old, f"SELECT {names} FROM {table}"))
            while batch := list(islice(rows, _AT_A_TIME)):
                new.db.executemany(f"INSERT INTO {table} ({names}) VALUES ({places})", batch)
        if moving:
            new.db.execute("UPDATE sessions SET home = ? WHERE home = ?", [target.home(new.db), source.home(old)])
        new.follow_copied_ids()
        results: int = new.db.execute("SELECT count(*) FROM results").fetchone()[0]
        new.db.commit()
    return results


def backup(source: Location, target: Path) -> None:
    """A consistent copy as an SQLite file, also while the service runs."""
    source = _existing(source)
    if target.exists():
        raise UserError(f"{target} exists; choose a new name for the backup")
    with explained(target), TemporaryDirectory(prefix="tagcast-") as scratch:
        if not isinstance(source, Sqlite):
            copy_store(source, Path(scratch), moving=False)
            source = Sqlite(Path(scratch))
        copy_file(source.path, target)


def _existing(location: Location) -> Backend:
    backend = backend_at(location)
    if not backend.exists():
        raise UserError(f"there is no store in {backend.name} yet")
    return backend
