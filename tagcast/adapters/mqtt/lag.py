"""Notices that messages arrive faster than they are taken in. A broker drops the excess, and does not say so."""

from functools import partial

from tagcast.adapters.mqtt.session import BrokerSession

MAX_LAG_SECONDS = 2.0  # a sensor's usual grace for the inputs of a tick
_PROBE_SECONDS = 1.0
_PROBE_BYTES = 32_000  # less than this since the last probe is no flood, so a quiet link carries none


class LagMonitor:
    """Watches one connection for two signs.

    With small messages, what has been read ahead never runs out. Large ones back up in the broker or the network,
    where they cannot be seen, but an answer from the broker has to queue behind them.
    """

    def __init__(self, session: BrokerSession, now: float) -> None:
        self.caught_up = now  # when nothing last waited to be taken in; the link keeps it up to date
        self._session = session
        self._probed_at, self._probed_total = now, 0
        self._unanswered_since: float | None = None

    def is_lagging(self, now: float) -> bool:
        """Call it several times a second."""
        total = self._session.socket.total
        # A probe is repeated while unanswered, since a broker with a full queue may drop the answer.
        wanted = total - self._probed_total > _PROBE_BYTES or self._unanswered_since is not None
        if wanted and now - self._probed_at >= _PROBE_SECONDS:
            self._probed_at, self._probed_total = now, total
            self._unanswered_since = self._unanswered_since or now
            self._session.round_trip(partial(self._answered, now))
        return now - min(self.caught_up, self._unanswered_since or now) > MAX_LAG_SECONDS

    def _answered(self, sent: float) -> None:
        """What the broker had by `sent` is in. If a later probe is still out, so is what came after that."""
        self._unanswered_since = None if sent == self._probed_at else min(sent + _PROBE_SECONDS, self._probed_at)
