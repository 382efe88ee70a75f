"""Messages on their way to one set of nodes."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tagcast.events import Advice, Forecast
from tagcast.times import SECOND

DEEPEST = 100_000  # messages; a sped-up record may run this far ahead of a slow server


class Indication(NamedTuple):
    """A plain number for an output, such as a loop's status."""

    value: float
    valid_for: int  # in wall ms, under either clock


Message = Forecast | Advice | Indication


class PendingMessage(NamedTuple):
    """A message, with the moment at which it stops being current."""

    message: Message | None  # None: there is nothing current to show
    deadline: float = math.inf  # by the monotonic clock, so that setting the machine's clock back revives nothing

    def current(self) -> Message | None:
        return self.message if time.monotonic() < self.deadline else None


NOTHING = PendingMessage(None)


class OutputQueue:
    """What waits for one set of nodes. It keeps the newest message; under the data clock, all up to a bound."""

    def __init__(self, data_clock: bool) -> None:
        self._data_clock = data_clock
        self.waiting: deque[PendingMessage] = deque(maxlen=DEEPEST if data_clock else 1)
        self.shown = NOTHING

    def put(self, message: Message) -> bool:
        """False if an older message had to make room."""
        room = len(self.waiting) != self.waiting.maxlen
        if isinstance(message, Indication):
            life = message.valid_for / SECOND
        else:
            life = math.inf if self._data_clock else message.valid_until / SECOND - time.time()
        self.waiting.append(PendingMessage(message, time.monotonic() + life))
        return room

    def due(self) -> bool:
        return bool(self.waiting) or time.monotonic() >= self.shown.deadline

    def take(self) -> PendingMessage:
        """Call when due: the next message, or nothing in place of an expired one."""
        pending = self.waiting.popleft() if self.waiting else NOTHING
        self.shown = pending if pending.current() else NOTHING
        return self.shown


async def until_due(queues: Iterable[OutputQueue], posted: asyncio.Event, longest: float) -> None:
    """Wait for a message or an expiry."""
    wake = min((0.0 if queue.waiting else queue.shown.deadline for queue in queues), default=math.inf)
    posted.clear()
    with suppress(TimeoutError):
        async with asyncio.timeout(min(longest, wake - time.monotonic())):
            await posted.wait()
