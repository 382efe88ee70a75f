"""What every live connection looks like to the service and to the commands."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from tagcast.adapters.offers import Listing, Search
from tagcast.config.connection import ConnectionConfig
from tagcast.config.tags import Output, Tag
from tagcast.events import Advice, Forecast, Sample, Series
from tagcast.reasons import Reason
from tagcast.reasons.connections import AWAITED, UP, LinkState
from tagcast.wording import describe

Config = TypeVar("Config", bound=ConnectionConfig)
LastLook = Callable[[], Awaitable[bool]]


def wall_time() -> int:
    return time.time_ns() // 1_000_000


def at_once(callback: Callable[[], None]) -> None:
    """A `Wiring.when_stored` for where nothing is stored."""
    callback()


@dataclass(frozen=True)
class Outlet:
    """One `publish` entry, with what will be sent to it."""

    output: Output
    sensor: str
    horizons: tuple[int, ...] = (0,)
    advised_tag: str | None = None  # set when it carries advice, not forecasts


@dataclass(frozen=True)
class Companion:
    """The tag that is written together with a lab's value, and says which result that is."""

    tag: str
    names_heat: bool  # or else the sample time


class Tenancy(NamedTuple):
    """On what terms a process runs its sensors. By default they are its own for good."""

    store_id: str = ""  # set where another process may take over; the same for all that share the store
    is_valid: Callable[[], bool] = lambda: True  # once it is not, nothing may be sent or written. For any thread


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
    # Calls back, perhaps from another thread, once all that was delivered so far is on disk.
    when_stored: Callable[[Callable[[], None]], None] = at_once
    checking: bool = False  # for `tagcast check`: write nothing, and leave a running service undisturbed
    companions: dict[str, Companion] = field(default_factory=dict)  # by lab tag
    labels: frozenset[str] = frozenset()  # tags that hold a heat id or a grade
    tenancy: Tenancy = field(default_factory=Tenancy)
    lab_owners: dict[str, str] = field(default_factory=dict)  # by lab or companion tag: the first sensor that reads it


@dataclass
class Health:
    """How a connection stands. It is written by the connection, and read by the service, the page and `check`."""

    state: Reason = field(default=Reason(LinkState.NOT_CONNECTED_YET))
    skew: int | None = None  # the peer's clock less ours, in ms
    swamped_at: int = 0  # the wall time at which it last could not keep up with its peer
    counts: Counter[str] = field(default_factory=Counter)  # received, malformed, dropped, reconnects, ...
    problems: dict[str, Reason] = field(default_factory=dict)  # by tag or output address: what is wrong now

    @property
    def up(self) -> bool:
        return self.state.code in UP

    @property
    def has_tried(self) -> bool:
        """Whether the first attempt to connect has ended, one way or the other."""
        return self.state.code != LinkState.NOT_CONNECTED_YET

    @property
    def detail(self) -> str:
        """The state in words, to be shown and never compared."""
        return describe(self.state)

    def real_problems(self, labs: Collection[str]) -> dict[str, Reason]:
        """The problems, except that of a lab which has sent nothing so far: labs are often silent for hours."""
        return {key: why for key, why in self.problems.copy().items() if not (key in labs and why.code in AWAITED)}


class Connection(Protocol):
    """A live link that reconnects by itself. On losing the link or a tag, it delivers NaN with no time for each."""

    health: Health

    async def run(self) -> None:
        """Connect and stay connected until cancelled; then mark the outputs as no longer current, and leave."""

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        """Send in order without blocking. While the link is down the message is dropped and counted."""


@runtime_checkable
class RewirableConnection(Connection, Protocol):
    """A connection that can take a changed config without dropping its link."""

    def rewire(self, wiring: Wiring) -> None:
        """Call in the event loop, with the link up or down. Tags and outlets that stay the same notice nothing.

        New tags deliver their current value. New outlets start as not current, and dropped ones are marked so.
        """


@runtime_checkable
class WritableConnection(Connection, Protocol):
    """A connection of a kind with `Capability.WRITE`, through which a loop can be closed."""

    async def read(self, tags: Sequence[str]) -> dict[str, float]:
        """These tags as the server has them now, in one call; NaN where bad. Raises ConnectionError."""

    async def move(self, tag: str, value: float, last_look: LastLook | None = None) -> float | None:
        """Write to a tag's own address, and return what that then holds. Raises ConnectionError.

        `last_look` is awaited just before the write. If it gives False, nothing is written and the result is None.
        """

    def identify(self, tag: str) -> str:
        """The same text for the same place on the same server, however they are spelt. Raises ConnectionError."""

    def show(self, outlet: Outlet, number: float, valid_for: int) -> None:
        """Put a number on an output without blocking. Unless renewed, it is withdrawn after `valid_for` wall ms."""


class Driver(Generic[Config]):
    """The work of one kind of connection. `tagcast/adapters/KIND/driver.py` sets `DRIVER` to one."""

    def open(self, config: Config, wiring: Wiring) -> Connection:
        """Connects nothing yet. Raises UserError for what could never work, such as a missing secret."""
        raise NotImplementedError

    async def browse(self, config: Config, search: Search) -> Listing:
        """What the source offers. Needed with `Capability.BROWSE`."""
        raise NotImplementedError

    async def read_history(self, config: Config, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
        """The wired tags' values from `start` to `end`. Needed with `Capability.HISTORY`."""
        raise NotImplementedError

    def sessions(self, config: Config, wiring: Wiring) -> dict[str, str]:
        """By lab tag: the client id under which the peer keeps its results while we are away, if it does."""
        return {}

    async def empty_session(self, config: Config, wiring: Wiring, former_id: str) -> None:
        """Delivers what the peer has kept under an id that is no longer used. Needed where there are `sessions`."""
        raise NotImplementedError

    async def probe_outputs(self, config: Config, wiring: Wiring) -> dict[str, Reason | None]:
        """For each output address that can be tested without writing to it: what is wrong, or None."""
        return {}
