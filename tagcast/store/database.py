"""Opening, locking and copying the SQLite file."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tagcast.store.backend import StoreError, damaged, too_new
from tagcast.store.migrations import STEPS

FILE_NAME = "tagcast.db"
_APPLICATION = int.from_bytes(b"tagc")
_CHECKED_WHOLE = 2**26  # bytes
_OPENING_PATIENCE = 3600  # seconds; the other process may be converting a large store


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


def require_local(folder: Path) -> None:
    """Refuses a folder on a Windows share, also through a mapped drive."""
    drives = (folder.absolute().drive, folder.resolve().drive)
    if any(drive and not drive.endswith(":") for drive in drives):
        raise StoreError(
            f"the state folder {folder} is on a network share, where SQLite's locks are not safe and results "
            "could be lost. Put it on a local disk: state_dir = 'C:\\tagcast\\state' at the top of the config"
        )


def lock(folder: Path, sensors: Collection[str] | None) -> ExitStack:
    """Claims the whole state, or some sensors' share. SQLite's own locks serve: they die with the process."""
    claims = {"all": "BEGIN EXCLUSIVE" if sensors is None else "BEGIN; SELECT * FROM sqlite_master"}
    claims |= {hashlib.sha256(name.encode()).hexdigest()[:24]: "BEGIN EXCLUSIVE" for name in sensors or ()}
    require_local(folder)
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


def is_locked(folder: Path) -> bool:
    """Whether a living process holds `lock(folder, None)`."""
    try:
        with closing(read_only(folder / "locks" / "all", patience=0)) as db:
            db.execute("SELECT * FROM sqlite_master")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def connect(path: Path) -> sqlite3.Connection:
    """Creates the store, or brings it up to date. A file that is not a sound store is never written to."""
    with _opening(path.parent), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)))
        if version_of(db, path):
            # Checking all of a large store would hold up the start. Damage elsewhere shows when it is read.
            scope = "" if path.stat().st_size < _CHECKED_WHOLE else "(sensors)"
            if (verdict := db.execute(f"PRAGMA quick_check{scope}").fetchone()[0]) != "ok":
                raise damaged(path, verdict.splitlines()[-1])
        _migrate(db, path)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")
        on_failure.pop_all()
    return db


@contextmanager
def _opening(folder: Path) -> Iterator[None]:
    """Lets one process at a time open the store: SQLite does not wait its turn to change the journal mode."""
    with closing(sqlite3.connect(folder / "locks" / "opening", _OPENING_PATIENCE)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


def version_of(db: sqlite3.Connection, path: Path) -> int:
    """0 for an empty file. Refuses what is no store, or one that is newer than this program."""
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return 0
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise StoreError(f"{path} is not a tagcast store, and has been left as it is")
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(STEPS):
        raise too_new(path, version)
    return version


def _migrate(db: sqlite3.Connection, path: Path, keep_copy: bool = True) -> None:
    """Takes each missing step in a transaction of its own. A store that holds anything is copied first."""
    found = version_of(db, path)
    for version in range(found, len(STEPS)):
        with db:
            db.execute("BEGIN IMMEDIATE")
            if version_of(db, path) > version:
                continue  # another process of the same config was quicker
            if keep_copy and version == found > 0:
                copy_file(path, path.with_name(f"{path.stem}-format-{version}.backup"))
            try:
                STEPS[version](db)
            except (ValueError, KeyError, TypeError) as error:
                raise damaged(path, f"it cannot be brought to version {version + 1}") from error
            db.execute(f"PRAGMA application_id = {_APPLICATION}")
            db.execute(f"PRAGMA user_version = {version + 1}")


def copy_file(path: Path, target: Path) -> None:
    """The copy gets its name only once it is whole."""
    partial = target.with_name(f"{target.name}.partial")
    partial.unlink(missing_ok=True)
    with closing(read_only(path)) as db:
        db.execute("VACUUM INTO ?", [str(partial)])
    partial.replace(target)


def read_only(path: Path, patience: float = 30) -> sqlite3.Connection:
    require_local(path.parent)
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", patience, uri=True)


def migrated_copy(path: Path, target: Path) -> None:
    """Brings a copy of an older store up to date, for those who may only read the store itself."""
    copy_file(path, target)
    with closing(sqlite3.connect(target, isolation_level=None)) as db:
        _migrate(db, target, keep_copy=False)
