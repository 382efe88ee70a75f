"""The rows that a polled source gives, and the names by which it knows the tags."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from tagcast.adapters.base import Wiring
from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.offers import Listing, Offer, Search, shown
from tagcast.events import Sample
from tagcast.times import format_time


class Row(NamedTuple):
    """One value, under the source's name for its tag. The fields from `heat` on are a lab's, as in `Sample`."""

    name: str
    time: int  # of a lab result, its sample time
    value: float | str  # text for a heat id or a grade; NaN where there is none
    flaw: str | None = None  # as `find_flaws` gives it
    revised: int | None = None  # when its file was saved
    heat: str | None = None
    reported: int | None = None
    sample_id: str | None = None
    stamp: int | None = None
    held: bool = False
    date_order: str | None = None
    is_ambiguous: bool = False  # its stamp lies in the hour that comes twice in autumn

    @property
    def has_value(self) -> bool:
        return isinstance(self.value, str) or not math.isnan(self.value)

    @property
    def good_value(self) -> float | str:
        return self.value if self.flaw is None else math.nan

    def as_statement(self, tag: str) -> Sample:
        """What a lab's row says of its sample. A blank takes back a result, if there was one."""
        cancelled = self.flaw == BAD or not self.has_value
        return Sample(
            tag,
            None if self.is_ambiguous else self.time,
            self.value,
            late=self.is_ambiguous,
            heat=self.heat,
            reported=self.reported or self.time,
            cancelled=cancelled,
            sample_id=self.sample_id,
            stamp=self.stamp,
            revised=self.revised,
            held=self.held,
            date_order=self.date_order,
            quality=None if cancelled else self.flaw,
        )


class RowSource(Protocol):
    """A database or a folder."""

    give_up_after: float  # seconds after which a `fetch` counts as hung, and another may be started beside it

    @property
    def faults(self) -> dict[str, str]:
        """What could not be read, by file or by the source's name for a tag."""

    def fetch(self, since: int) -> list[Row]:
        """Blocks. May leave out rows that it has given before. Raises UserError when the source cannot be read."""


def name_in_source(wiring: Wiring, tag: str) -> str:
    return wiring.tags[tag].name or tag


def wanted_names(wiring: Wiring) -> WantedNames:
    names = {tag: name_in_source(wiring, tag) for tag in wiring.tags}
    labels = [name for tag, name in names.items() if tag in wiring.labels]
    labs = [name for tag, name in names.items() if tag in wiring.stamped and name not in labels]
    inputs = [name for name in names.values() if name not in (*labs, *labels)]
    heats = {names[lab]: names[each.tag] for lab, each in wiring.companions.items() if {lab, each.tag} <= names.keys()}
    return WantedNames(labs, inputs, (), labels, whole=False, heats=heats)


def rows_of(name: str, table: pl.DataFrame) -> list[Row]:
    """From a table whose columns are named as the fields."""
    fields = [field for field in Row._fields[1:] if field in table.columns]
    filled = table.select(fields).with_columns(pl.col("value").fill_null(math.nan))
    return [Row(name, **cells) for cells in filled.iter_rows(named=True)]


def unreadable_result(name: str, texts: Iterable[tuple[int, str]]) -> str | None:
    """The fault of a lab whose cells hold digits and yet no number. Words such as `pending` mean a blank."""
    for time, text in texts:
        if any(map(str.isdigit, text)):
            return f"the result of {name} at {format_time(time)}, {text[:40]!r}, is no number and is left out"
    return None


def as_listing(rows: Sequence[Row], search: Search) -> Listing:
    newest = {row.name: row for row in sorted(rows, key=lambda row: (row.has_value, row.flaw is None, row.time))}
    offers = [
        Offer(
            {"from": search.name, "name": name},
            (name,),
            f"{shown(newest[name].good_value)} at {format_time(newest[name].time)}",
        )
        for name in sorted(newest)[: search.limit]
    ]
    return Listing(offers)


def in_config_words(message: str) -> str:
    """The reader's messages name command-line options, which here are keys of the connection.

    >>> print(in_config_words("say which with --date-order dmy, or give --encoding"))
    say which with date_order = "dmy", or give the connection's encoding
    """

    def as_key(option: re.Match[str]) -> str:
        key, value = option[1].replace("-", "_"), (option[2] or "").strip(" '")
        return f'{key} = "{value}"' if value else f"the connection's {key}"

    example = r"'[^']*'|[dmy]{3}\b|point|comma|cp[0-9]+|UTC[-+:0-9]*|\+[0-9:]+|\w+/\w+"
    return re.sub(rf"--([a-z]+(?:-[a-z]+)*)( (?:{example}))?", as_key, message)
