"""Creates the tables and views, and brings them up to date."""

from importlib.resources import files

from tagcast.store.backend import StoreError, too_new
from tagcast.store.postgres.connection import PostgresConnection

# The script that leads to each format, whose numbers are SQLite's. The first makes it from nothing.
STEPS = {5: "0005_tables.sql"}
FORMAT = max(STEPS)
WRITING = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'tagcast')})"  # one writer at a time, as in SQLite


def version_of(db: PostgresConnection) -> int:
    """0 where there is no store. Refuses one that is newer than this program."""
    query = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'tagcast_store' AND tablename = 'store'"
    if not db.execute(query).fetchone():
        return 0
    version: int = db.execute("SELECT format FROM store").fetchall()[0][0]
    if version > FORMAT:
        raise too_new(db.name, version)
    return version


def migrate(db: PostgresConnection) -> None:
    """All steps or none, and only while no older tagcast runs on the store."""
    if version_of(db) == FORMAT:
        return
    db.execute("BEGIN")
    db.execute(WRITING)
    found = version_of(db)  # another process may have been quicker
    if 0 < found < FORMAT and db.execute("SELECT 1 FROM processes WHERE expires > now()").fetchone():
        raise StoreError(f"an older tagcast is running on {db.name}; stop it on every machine before you upgrade")
    for version, script in STEPS.items():
        if version > found:
            db.execute_script((files(__package__) / script).read_text("utf-8"))
            db.execute("UPDATE store SET format = ?", [version])
    db.commit()
