"""Opening, locking and copying the SQLite file."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.resources import files
from pathlib import Path

from tagcast.errors import UserError

FILE_NAME = "tagcast.db"
VERSION = 1
_APPLICATION = int.from_bytes(b"tagc")


class StoreError(UserError):
    """The store cannot be used, so nothing that is received could be kept."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot use the state folder {path.parent}: {error.strerror}") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise damaged(path, str(error)) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise StoreError(
                f"cannot write {path}: the disk is full or failing ({error}). "
                "Free some space and start again; what was stored before is intact"
            ) from error
        raise StoreError(f"cannot use {path}: {error}") from error


def damaged(path: Path, detail: str) -> StoreError:
    return StoreError(
        f"{path} is damaged ({detail}), and has been left as it is. Restore a backup, or move it away to start afresh"
    )


def lock(folder: Path, sensors: Collection[str] | None) -> ExitStack:
    """Claims the whole state, or some sensors' share. SQLite's own locks serve: they die with the process."""
    claims = {"all": "BEGIN EXCLUSIVE" if sensors is None else "BEGIN; SELECT * FROM sqlite_master"}
    claims |= {hashlib.sha256(name.encode()).hexdigest()[:24]: "BEGIN EXCLUSIVE" for name in sensors or ()}
    (folder / "locks").mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        for name, claim in claims.items():
            db = held.enter_context(closing(sqlite3.connect(folder / "locks" / name, 0.5, check_same_thread=False)))
            try:
                db.executescript(f"PRAGMA journal_mode = OFF; {claim}")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise StoreError(
                    f"another tagcast is using the state in {folder}; stop it, or give this one its own state_dir"
                ) from None
        return held.pop_all()


def connect(path: Path) -> sqlite3.Connection:
    """Creates the store if there is none. A file that is not a sound store is never written to."""
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)))
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            schema = files(__package__).joinpath("schema.sql").read_text("utf-8")
            for statement in schema.split(";\n"):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {_APPLICATION}")
            db.execute(f"PRAGMA user_version = {VERSION}")
        db.execute("COMMIT")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError(f"{path} is not a tagcast store, and has been left as it is")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise StoreError(f"{path} is from a newer tagcast (store version {version}); upgrade tagcast to open it")
        # Checking all of a large store would hold up the start. Damage elsewhere shows when it is read.
        scope = "" if path.stat().st_size < 2**26 else "(sensors)"
        if (verdict := db.execute(f"PRAGMA quick_check{scope}").fetchone()[0]) != "ok":
            raise damaged(path, verdict.splitlines()[-1])
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")
        on_failure.pop_all()
    return db


def read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", 30, uri=True)


def backup(folder: Path, target: Path) -> None:
    """A consistent copy, also while the service runs."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise UserError(f"there is no store in {folder} yet")
    if target.exists():
        raise UserError(f"{target} exists; choose a new name for the backup")
    with explained(target), closing(read_only(path)) as db:
        db.execute("VACUUM INTO ?", [str(target)])
