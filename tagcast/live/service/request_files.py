"""Requests as files in the state folder, for a store in SQLite.

That needs no port and no signal, and only those who may write the state can ask. Each service has a folder under
`services`, which it keeps locked while it lives. A request is a folder in there, in which the answer appears.
"""

import json
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tagcast.errors import UserError
from tagcast.live.service.requests import POLL, Answer, Mailbox, Request, RunningService, user_name
from tagcast.store import FILE_NAME, is_locked, lock
from tagcast.store.database import explained

_SERVICES, _SENSORS, _REQUESTS = "services", "sensors.json", "requests"
_ASKED, _TAKEN, _ANSWER = "asked.json", "taken.json", "answer.json"


class FileMailbox(Mailbox):
    """The service's end. `sensors` are the ones that it runs, or None for all."""

    def __init__(self, state_dir: Path, sensors: Sequence[str] | None) -> None:
        self._folder = state_dir / _SERVICES / uuid.uuid4().hex
        with explained(state_dir / FILE_NAME), ExitStack() as held:
            for found in state_dir.glob(f"{_SERVICES}/*/{_SENSORS}"):
                if not is_locked(found.parent):
                    shutil.rmtree(found.parent, ignore_errors=True)
            held.callback(shutil.rmtree, self._folder, ignore_errors=True)
            held.enter_context(lock(self._folder, None))
            _make_folder(self._folder / _REQUESTS, like=state_dir)
            _write(self._folder / _SENSORS, sensors)
            self._held = held.pop_all()

    def take(self) -> Request | None:
        for asked in sorted((self._folder / _REQUESTS).glob(f"*/{_ASKED}")):
            with suppress(OSError, ValueError, TypeError):  # withdrawn, or not of tagcast's making
                text = asked.replace(asked.with_name(_TAKEN)).read_text("utf-8")
                return Request(**json.loads(text), folder=asked.parent)
        return None

    def answer(self, request: Request, answer: Answer) -> None:
        with suppress(OSError):  # the command has given up, and taken its folder away
            _write(request.folder / _ANSWER, answer._asdict())

    def close(self) -> None:
        self._held.close()


class LocalService(RunningService):
    """The command's end."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.sensors = json.loads((folder / _SENSORS).read_text("utf-8"))

    @contextmanager
    def request(self, kind: str, **details: Any) -> Iterator[Request]:
        requests = self._folder / _REQUESTS
        folder = requests / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        try:
            _make_folder(folder, like=requests)
        except OSError as error:
            state = self._folder.parent.parent
            raise UserError(f"cannot write to {state} ({error.strerror}); run this as the service's user") from None
        try:
            yield Request(kind, user_name(), details, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _exchange(self, request: Request) -> Answer:
        asked, answered, began = request.folder / _ASKED, request.folder / _ANSWER, time.monotonic()
        with explained(asked):
            _write(asked, request.asked())
        while not answered.exists():
            self._check_waiting(is_locked(self._folder), not asked.exists(), began)
            time.sleep(POLL)
        return Answer(**json.loads(answered.read_text("utf-8")))


def local_services(state_dir: Path) -> list[RunningService]:
    with explained(state_dir / FILE_NAME):
        folders = [found.parent for found in sorted(state_dir.glob(f"{_SERVICES}/*/{_SENSORS}"))]
        return [LocalService(folder) for folder in folders if is_locked(folder)]


def _make_folder(folder: Path, like: Path) -> None:
    """The command and the service may be different users, who can both write `like`."""
    folder.mkdir()
    shutil.copymode(like, folder)
    with suppress(OSError, AttributeError):  # only root may give it away, and Windows inherits its rights
        shutil.chown(folder, group=like.stat().st_gid)
        shutil.chown(folder, user=like.stat().st_uid)


def _write(path: Path, content: object) -> None:
    """The file appears whole."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content), "utf-8")
    partial.replace(path)
