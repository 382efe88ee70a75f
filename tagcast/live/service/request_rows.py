"""Requests as rows of the store in PostgreSQL, so that a command on any machine can reach every service."""

import io
import json
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tagcast.config.store import StoreConfig
from tagcast.live.service.requests import POLL, Answer, Mailbox, Request, RunningService, user_name
from tagcast.store.postgres.claims import Claims
from tagcast.store.postgres.connection import PostgresConnection
from tagcast.store.postgres.schema import version_of

_TAKE = """
    UPDATE requests SET taken = true WHERE id = (SELECT min(id) FROM requests WHERE process = ? AND NOT taken)
    RETURNING id, asked, files
"""
_PROGRESS = """
    SELECT taken, answer, expires > now() AS alive FROM requests JOIN processes ON processes.id = process
    WHERE requests.id = ?
"""


class RowMailbox(Mailbox):
    """The service's end."""

    def __init__(self, claims: Claims) -> None:
        self._process, self._db = claims.id, claims.connect()

    def take(self) -> Request | None:
        row = self._db.execute(_TAKE, [self._process]).fetchone()
        if row is None:
            return None
        self._taken, self._scratch = row["id"], TemporaryDirectory(prefix="tagcast-")
        with zipfile.ZipFile(io.BytesIO(row["files"])) as files:
            files.extractall(self._scratch.name)
        return Request(**json.loads(row["asked"]), folder=Path(self._scratch.name))

    def answer(self, request: Request, answer: Answer) -> None:
        self._scratch.cleanup()
        self._db.execute("UPDATE requests SET answer = ? WHERE id = ?", [json.dumps(answer), self._taken])

    def close(self) -> None:
        self._db.close()


class RemoteService(RunningService):
    """The command's end."""

    def __init__(self, config: StoreConfig, process: str, host: str, sensors: list[str]) -> None:
        self.sensors, self.host = sensors, host
        self._config, self._process = config, process

    @contextmanager
    def request(self, kind: str, **details: Any) -> Iterator[Request]:
        with TemporaryDirectory(prefix="tagcast-") as folder:
            yield Request(kind, user_name(), details, Path(folder))

    def _exchange(self, request: Request) -> Answer:
        with closing(PostgresConnection(self._config)) as db:
            sent = db.execute(
                "INSERT INTO requests (process, asked, files) SELECT id, ?, ? FROM processes WHERE id = ? RETURNING id",
                [json.dumps(request.asked()), _packed(request.folder), self._process],
            ).fetchone()
            key, began = sent and sent["id"], time.monotonic()
            try:
                while True:
                    row = db.execute(_PROGRESS, [key]).fetchone()
                    if row and row["answer"]:
                        return Answer(*json.loads(row["answer"]))
                    self._check_waiting(bool(row and row["alive"]), bool(row and row["taken"]), began)
                    time.sleep(POLL)
            finally:
                db.execute("DELETE FROM requests WHERE id = ?", [key])


def remote_services(config: StoreConfig) -> list[RunningService]:
    """Those that run the most sensors come first, and those that only stand by last."""
    with closing(PostgresConnection(config)) as db:
        if not version_of(db):
            return []
        rows = db.execute(
            "SELECT id, host, array(SELECT sensor FROM claims WHERE holder = id) FROM processes "
            "WHERE is_service AND expires > now()"
        ).fetchall()
    return [RemoteService(config, *row) for row in sorted(rows, key=lambda row: -len(row[2]))]


def _packed(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as files:
        for path in folder.iterdir():
            if path.is_file():
                files.write(path, path.name)
    return packed.getvalue()
