"""What tagcast remembers of a server between runs, in small files under `<state_dir>/opcua`."""

import hashlib
import json
import logging
import os
import threading
from pathlib import Path
from typing import Any

log = logging.getLogger("tagcast")


class _Note:
    """One JSON table on disk, replaced whole. The service runs on without it, so a failure is only logged."""

    def __init__(self, state_dir: Path, subject: str, key: str) -> None:
        self._path = state_dir / "opcua" / f"{subject}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"

    def read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError) as error:
            log.warning("cannot read %s, and going on without it: %s", self._path, error)
            return {}

    def write(self, table: dict[str, Any]) -> None:
        draft = self._path.with_suffix(f".{os.getpid()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(table, indent=1), "utf-8")
            draft.replace(self._path)
        except OSError as error:
            log.warning("cannot write %s: %s", self._path, error.strerror)


class NamespaceNotes:
    """The namespace URI that each `ns=` id meant when it first led to a node. Servers renumber their namespaces."""

    def __init__(self, state_dir: Path, url: str) -> None:
        self._note = _Note(state_dir, "namespaces", url)
        self._meanings: dict[str, str] = self._note.read()
        self._unsaved: dict[str, str] = {}
        self._warned: set[str] = set()

    def meaning(self, address: str, today: str | None) -> str | None:
        """`today` is what the id's index stands for now."""
        uri = self._meanings.get(address, today)
        if uri != today and uri is not None and uri not in self._warned:
            self._warned.add(uri)
            log.warning(
                "the server has renumbered its namespaces, and %s is still taken from %s, as it first was. "
                "To choose for yourself, begin such ids with nsu=URI; as `tagcast browse` does", address, uri,
            )  # fmt: skip
        return uri

    def confirm(self, address: str, uri: str) -> None:
        if address not in self._meanings:
            self._meanings[address] = self._unsaved[address] = uri

    def save(self) -> None:
        if self._unsaved:
            self._note.write(self._unsaved | self._note.read())  # another process may share the server
            self._unsaved = {}


class GapNotes:
    """The start of an outage whose history has not been read and stored yet, so that a restart does not forget it."""

    def __init__(self, state_dir: Path, key: str) -> None:
        self._note = _Note(state_dir, "gap", key)
        self._lock = threading.Lock()
        self.since: int | None = self._note.read().get("since")
        self.outages = 0

    def open(self, time: int) -> None:
        with self._lock:
            self.outages += 1
            if self.since is None or time < self.since:
                self.since = time
                self._note.write({"since": time})

    def close(self, outages: int) -> None:
        """From any thread. It does nothing if there has been another outage since `outages` was read."""
        with self._lock:
            if self.since is not None and outages == self.outages:
                self.since = None
                self._note.write({})
