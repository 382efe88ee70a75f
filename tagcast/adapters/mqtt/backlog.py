"""Tells the messages that a broker kept for us through an outage from those that are new."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path

from tagcast.adapters.base import wall_time
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.receipts import Receipts
from tagcast.adapters.mqtt.session import BrokerSession
from tagcast.adapters.mqtt.validator import INITIAL, LIVE, SHORT_OUTAGE, Origin
from tagcast.times import SECOND

_MAX_ROUNDS = 100  # a topic that is never silent would have no end
_MARK_EVERY = 10 * SECOND


class Backlog:
    """Kept messages come a few at a time and bear no mark. A round trip to the broker that brings none is their end.

    The date of the file `mark` says when we last had all that the broker had, so that a restart knows it too.
    """

    def __init__(self, mark: Path | None, up_to_date: float | None = None) -> None:
        self._mark = mark
        self._up_to_date = up_to_date  # wall time
        self._rounds = 0  # above 0 while the broker may still be handing over what it kept
        self._heard_more = self._is_old = False

    def begin(self, resumed: bool) -> None:
        """A new connection."""
        if self._up_to_date is None and self._mark:
            with contextlib.suppress(OSError):
                self._up_to_date = self._mark.stat().st_mtime * SECOND
        self._rounds, self._heard_more = _MAX_ROUNDS if resumed else 0, resumed
        self._is_old = abs(wall_time() - (self._up_to_date or 0)) >= SHORT_OUTAGE

    def await_end(self, session: BrokerSession, receipts: Receipts, then: Callable[[], None]) -> None:
        if self._rounds > 1 and self._heard_more:
            self._rounds, self._heard_more = self._rounds - 1, False
            # The broker sends more only when those before have been acknowledged.
            receipts.then(lambda: session.round_trip(lambda: self.await_end(session, receipts, then)))
        else:
            self._rounds = 0
            self.note_time()
            then()

    def origin_of(self, message: Message) -> Origin:
        if not message.qos and not self._rounds:
            return INITIAL if message.retain else LIVE
        self._heard_more |= message.qos > 0
        late = bool(self._rounds) and self._is_old and not message.retain  # some brokers keep QoS 0 too
        # A broker sends a message again under its first packet id. Ids are used again, so the content counts too.
        identity = message.mid << 32 | zlib.crc32(message.payload) if message.qos else None
        return Origin("initial" if message.retain else "live", identity, bool(message.dup), late)

    def note_time(self) -> None:
        """Call it regularly while connected."""
        if not self._rounds and abs(wall_time() - (self._up_to_date or 0)) >= _MARK_EVERY:
            self._up_to_date = wall_time()
            if self._mark:
                with contextlib.suppress(OSError):  # the outage then seems longer, which is the safe side
                    self._mark.touch()
