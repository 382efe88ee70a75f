"""How a command asks a running service for something. `request_files.py` and `request_rows.py` carry the requests."""

import asyncio
import getpass
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tagcast.errors import UserError

log = logging.getLogger("tagcast")

RELOAD, IMPORT = "reload", "import"  # the kinds of request
POLL = 0.1  # seconds
_PATIENCE = 300  # seconds for a service to take a request up. One that is starting takes none


@dataclass
class Request:
    """What a command asks. `folder` may hold files that go with it."""

    kind: str
    who: str
    details: dict[str, Any] = field(default_factory=dict)
    folder: Path = Path()

    def asked(self) -> dict[str, Any]:
        """The JSON form."""
        return {"kind": self.kind, "who": self.who, "details": self.details}


class Answer(NamedTuple):
    """What was done, in words, or why not."""

    lines: Sequence[str] = ()
    refusal: str | None = None


Handler = Callable[[Request], Awaitable[list[str]]]  # gives what was done, in words, or raises UserError


class Mailbox(ABC):
    """The service's end."""

    @abstractmethod
    def take(self) -> Request | None:
        """The oldest request that waits."""

    @abstractmethod
    def answer(self, request: Request, answer: Answer) -> None:
        """Answers the request that was taken last."""

    @abstractmethod
    def close(self) -> None: ...

    async def serve(self, handler: Handler, reload_wanted: threading.Event) -> None:
        """Answers one request at a time, until cancelled."""
        while True:
            await self.answer_next(handler, reload_wanted)
            await asyncio.sleep(POLL)

    async def answer_next(self, handler: Handler, reload_wanted: threading.Event) -> None:
        """If any waits. A signal asks for a reload by `reload_wanted`."""
        if reload_wanted.is_set():
            reload_wanted.clear()
            with suppress(UserError):
                await _logged(handler, Request(RELOAD, "SIGHUP"))
        request = await asyncio.to_thread(self.take)
        if request is None:
            return
        try:
            answer = Answer(await _logged(handler, request))
        except UserError as error:
            answer = Answer(refusal=str(error))
        except Exception as error:
            failure = f"the service failed at that ({type(error).__name__}: {error}); see its log"
            await asyncio.to_thread(self.answer, request, Answer(refusal=failure))
            raise
        await asyncio.to_thread(self.answer, request, answer)


class RunningService(ABC):
    """The command's end."""

    sensors: list[str] | None  # those that it runs; None for all
    host = ""  # its machine, where that may be another

    @abstractmethod
    def request(self, kind: str, **details: Any) -> AbstractContextManager[Request]:
        """A request that is yet to be sent, with a folder that lasts as long as the block."""

    def send(self, request: Request) -> list[str]:
        """Waits until it is done, and gives what the service says. Raises UserError if that refuses."""
        answer = self._exchange(request)
        if answer.refusal:
            raise UserError(f"on {self.host}: {answer.refusal}" if self.host else answer.refusal)
        return list(answer.lines)

    @abstractmethod
    def _exchange(self, request: Request) -> Answer: ...

    @staticmethod
    def _check_waiting(is_alive: bool, is_taken: bool, since: float) -> None:
        """Raises UserError once there is no point in waiting for the answer."""
        if not is_alive:
            raise UserError("the service stopped before it answered; its log says why")
        if not is_taken and time.monotonic() - since > _PATIENCE:
            raise UserError(f"the service has not answered for {_PATIENCE} s, so nothing was done; see its log")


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
