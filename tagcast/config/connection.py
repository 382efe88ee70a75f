"""What a kind of connection states about itself, so that nothing else needs to know the kinds."""

from collections.abc import Mapping
from enum import Flag, auto
from typing import ClassVar, NamedTuple

from tagcast.config.base import Table


class Capability(Flag):
    """What a kind of connection can do, beyond delivering values."""

    NONE = 0
    VOUCHES_FOR_SILENCE = auto()  # it reports a lost link, so a silent tag is an unchanged one
    HISTORY = auto()  # it can give the values of a past period
    WRITE = auto()  # it can read and move a setpoint, and so close a loop
    BROWSE = auto()  # it can list what it offers


class AddressKeys(NamedTuple):
    """The keys with which an entry of `[tags]`, or of a `publish` list, names its place on a connection."""

    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()


class DraftHints(NamedTuple):
    """What `tagcast init` writes for a kind, and `tagcast browse URL` assumes."""

    name: str  # of the connection
    url: str
    keys: Mapping[str, str] = {}  # the other keys of its table, as they should be
    anonymous: Mapping[str, str] = {}  # those keys for a first look, with no login
    caution: str = ""  # about leaving it at `anonymous`
    output: Mapping[str, str] = {}  # the address of a `publish` entry


class ConnectionConfig(Table):
    """A `[connections.NAME]` table. Each module of `tagcast.config.kinds` has one subclass."""

    capabilities: ClassVar[Capability] = Capability.NONE
    tag_keys: ClassVar[AddressKeys]
    output_keys: ClassVar[AddressKeys | None] = None  # None for a kind that only reads
    url_schemes: ClassVar[tuple[str, ...]] = ()  # a bare URL with one of these is of this kind; needs `hints`
    hints: ClassVar[DraftHints | None] = None

    kind: str

    @property
    def location(self) -> str:
        """Where it leads, fit to show: it holds no secret."""
        raise NotImplementedError

    @property
    def own_outputs(self) -> dict[str, str]:
        """The addresses that it writes to whatever the sensors do, such as a heartbeat, by their key."""
        return {}

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities
