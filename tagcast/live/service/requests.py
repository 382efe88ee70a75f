"""How a command asks a running service for something: by files in the state folder.

That needs no port and no signal, and only those who may write the state can ask. Each service has a folder under
`services`, which it keeps locked while it lives. A request is a folder in there, in which the answer appears.
"""

import asyncio
import getpass
import json
import logging
import shutil
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tagcast.errors import UserError
from tagcast.store import FILE_NAME, is_locked, lock
from tagcast.store.database import explained

log = logging.getLogger("tagcast")

RELOAD, IMPORT = "reload", "import"  # the kinds of request
POLL = 0.1  # seconds
_SERVICES, _SENSORS, _REQUESTS = "services", "sensors.json", "requests"
_ASKED, _TAKEN, _ANSWER = "asked.json", "taken.json", "answer.json"
_PATIENCE = 300  # seconds for a service to take a request up. One that is starting takes none


@dataclass
class Request:
    """What a command asks. `folder` may hold files that go with it."""

    kind: str
    who: str
    details: dict[str, Any] = field(default_factory=dict)
    folder: Path = Path()

    def answer(self, lines: Sequence[str] = (), refusal: str | None = None) -> None:
        with suppress(OSError):  # the command has given up, and taken its folder away
            _write(self.folder / _ANSWER, {"lines": lines, "refusal": refusal})


Handler = Callable[[Request], Awaitable[list[str]]]  # gives what was done, in words, or raises UserError


class RequestBox:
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
            self.close = held.pop_all().close

    async def serve(self, handler: Handler, reload_wanted: threading.Event) -> None:
        """Answers one request at a time, until cancelled. A signal asks for a reload by `reload_wanted`."""
        while True:
            if reload_wanted.is_set():
                reload_wanted.clear()
                with suppress(UserError):
                    await _logged(handler, Request(RELOAD, "SIGHUP"))
            request = self._take()
            if request is None:
                await asyncio.sleep(POLL)
                continue
            try:
                request.answer(await _logged(handler, request))
            except UserError as error:
                request.answer(refusal=str(error))
            except Exception as error:
                request.answer(refusal=f"the service failed at that ({type(error).__name__}: {error}); see its log")
                raise

    def _take(self) -> Request | None:
        """The oldest request that waits."""
        for asked in sorted((self._folder / _REQUESTS).glob(f"*/{_ASKED}")):
            with suppress(OSError, ValueError, TypeError):  # withdrawn, or not of tagcast's making
                text = asked.replace(asked.with_name(_TAKEN)).read_text("utf-8")
                return Request(**json.loads(text), folder=asked.parent)
        return None


class RunningService:
    """The command's end."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.sensors: list[str] | None = json.loads((folder / _SENSORS).read_text("utf-8"))  # None for all

    @contextmanager
    def request(self, kind: str, **details: Any) -> Iterator[Request]:
        """A request that is yet to be sent, with a folder that lasts as long as the block."""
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

    def send(self, request: Request) -> list[str]:
        """Waits until it is done, and gives what the service says. Raises UserError if that refuses."""
        asked, answered, began = request.folder / _ASKED, request.folder / _ANSWER, time.monotonic()
        with explained(asked):
            _write(asked, {"kind": request.kind, "who": request.who, "details": request.details})
        while not answered.exists():
            if not is_locked(self._folder):
                raise UserError("the service stopped before it answered; its log says why")
            if time.monotonic() - began > _PATIENCE and asked.exists():
                raise UserError(f"the service has not answered for {_PATIENCE} s, so nothing was done; see its log")
            time.sleep(POLL)
        answer = json.loads(answered.read_text("utf-8"))
        if answer["refusal"]:
            raise UserError(answer["refusal"])
        return list(answer["lines"])


def running_services(state_dir: Path) -> list[RunningService]:
    with explained(state_dir / FILE_NAME):
        folders = [found.parent for found in sorted(state_dir.glob(f"{_SERVICES}/*/{_SENSORS}"))]
        return [RunningService(folder) for folder in folders if is_locked(folder)]


def user_name() -> str:
    """For the audit trail."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "tagcast"


async def _logged(handler: Handler, request: Request) -> list[str]:
    try:
        lines = await handler(request)
    except UserError as error:
        log.error("%s refused, and the service runs on as it was: %s", request.kind, error)
        raise
    for line in lines:
        log.info("%s", line)
    log.info("%s by %s done", request.kind, request.who)
    return lines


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
