"""What a connection finds when it browses its source."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_LONGEST_VALUE = 60  # characters; the rest of a text would push the address off the screen


@dataclass(frozen=True)
class Search:
    """How far to look."""

    name: str  # of the connection
    state_dir: Path
    wait: int  # ms to listen, where a source cannot be asked
    limit: int  # offers at most


@dataclass(frozen=True)
class Offer:
    """One value that a tag could read."""

    keys: dict[str, str]  # its entry in [tags]
    places: tuple[str, ...]  # the ways in which the source names it, the most readable first
    remark: str
    usable: bool = True


@dataclass
class Listing:
    """The offers of one or more connections."""

    offers: list[Offer] = field(default_factory=list)
    needed: dict[str, dict[str, Any]] = field(default_factory=dict)  # further connections that the offers name
    listened: bool = False  # it holds only what was sent meanwhile, so a longer wait may find more


def shown(value: float | str) -> str:
    """A value as a remark or a table's cell."""
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "..."
    return "(no value)" if math.isnan(value) else f"{value:.10g}"
