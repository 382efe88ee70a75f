"""What every live connection looks like to the service."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tagcast.config.tags import Output, Tag
from tagcast.events import Advice, Forecast, Sample


def wall_time() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class Outlet:
    """One `publish` entry, with what will be sent to it."""

    output: Output
    sensor: str
    horizons: tuple[int, ...] = (0,)
    advised_tag: str | None = None  # set when it carries advice, not forecasts


@dataclass(frozen=True)
class Wiring:
    """One connection's share of the plant."""

    name: str
    tags: dict[str, Tag]
    outlets: Sequence[Outlet]
    deliver: Callable[[Sample], None]  # quick, and safe to call from any thread
    state_dir: Path
    stamped: frozenset[str] = frozenset()  # tags whose repeated values matter, such as labs
    interval: int = 1000  # the longest wait, in ms, before the source sends what it has
    data_clock: bool = False  # stamps are not wall time, so skew and expiry by the machine's clock do not apply
    instance: str = ""  # tells apart the processes that share one config, for client ids
    lateness: dict[str, int] = field(default_factory=dict)  # by lab tag: how long after its stamp it usually comes
    stopped_at: int | None = None  # when the last run ended, so that history can fill the time since


@dataclass
class Health:
    """Written by the connection; read by the service, the page and `check`."""

    up: bool = False
    detail: str = "not connected yet"  # the cause of an outage, and what to do about it
    skew: int | None = None  # the peer's clock less ours, in ms
    swamped_at: int = 0  # the wall time at which it last could not keep up with its peer
    counts: Counter[str] = field(default_factory=Counter)  # received, malformed, dropped, reconnects, ...
    problems: dict[str, str] = field(default_factory=dict)  # by tag or output address: what is wrong now


def is_awaited(problem: str) -> bool:
    """Whether a connection's problem with a tag is only that nothing has come for it so far."""
    return any(
        words in problem for words in ("has had this field yet", "no value for it yet", "no usable value (None)")
    )


class Connection(Protocol):
    """Owns its reconnect loop. On losing the link or a tag, it delivers NaN with no time for each tag lost."""

    health: Health

    async def run(self) -> None:
        """Connect and stay connected until cancelled; then mark the outputs as no longer current, and leave."""

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        """Send in order without blocking. While the link is down the message is dropped and counted."""
