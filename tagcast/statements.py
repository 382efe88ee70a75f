"""What sources and operators say about a lab's samples. Statements are only ever appended; results follow from them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tagcast.events import LabResult
from tagcast.reasons import Reason
from tagcast.times import NEVER, from_datetime, to_datetime

# "source" is a connection, and "import" a record. "migrated" comes from a store that kept only the result.
Origin = Literal["source", "import", "migrated", "operator"]

# A source gives a value or cancels it. The rest is for operators, and the last three concern no single sample.
StatementKind = Literal["value", "cancel", "correct", "accept", "reject", "exclude", "include", "reset-bias"]


class Statement(NamedTuple):
    """One thing that was said about a sample of a lab tag, or about a period."""

    kind: StatementKind
    origin: Origin
    arrived: int
    sampled: int = NEVER  # the sample time, as it was understood on arrival; NEVER if it gives none
    value: float | None = None

    # What its origin calls the sample.
    sample_id: str | None = None
    heat: str | None = None
    local: int | None = None  # a stamp that names no zone, as written: its clock time, taken as UTC
    date_order: str | None = None  # the setting that `local` was read under
    delay: int = 0  # what was taken off a time of reporting to estimate `sampled`
    heard_by: str | None = None  # the sensor that gave it a stamp, where the message had none

    # How far it can be relied on.
    doubt: Reason | None = None  # why its sample time cannot be used
    quality: str | None = None  # a word for its quality that is not known to mean good
    revised: int | None = None  # when its origin wrote this version
    batch: int = 0  # the number of the import that brought it
    is_row: bool = False  # of a table, which can be read again in any order
    is_echo: bool = False  # sent again on subscribing, so perhaps older than a correction
    is_held: bool = False  # from a column that holds its value between results

    until: int = NEVER  # the end of a period that starts at `sampled`

    # Set when it is filed.
    sample: str = ""  # the sample's name, which never changes
    number: int = 0  # how many statements the sample had before

    @property
    def instant(self) -> int:
        """The time that its stamp gave."""
        return self.sampled + self.delay

    @property
    def stamp(self) -> int:
        """Its stamp as it was written, which no setting changes."""
        return self.instant if self.local is None else self.local

    @property
    def swapped_stamp(self) -> int | None:
        """Its stamp under the other `date_order`, if that gives another date."""
        if self.date_order is None or self.local is None:
            return None
        written = to_datetime(self.local)
        if written.day > 12 or written.day == written.month:
            return None
        return from_datetime(written.replace(month=written.day, day=written.month))

    @property
    def way(self) -> tuple[Origin, str | None]:
        """Whose stamp it bears. Only those of one way call a sample by the same stamp."""
        return self.origin, self.heard_by

    def as_result(self) -> LabResult:
        """What it would be by itself, before it is judged."""
        value = float("nan") if self.value is None else self.value
        return LabResult(self.sampled, self.arrived, value, self.heat, sample=self.sample)


def not_among(statements: Iterable[Statement], saved: Iterable[Statement]) -> list[Statement]:
    """Those of which there is no copy in `saved`. Two sensors may each file one, unaware of the other."""

    def essence(each: Statement) -> tuple[object, ...]:
        return each.sample, each.number, each.origin, each.kind, each.stamp, each.value

    known = set(map(essence, saved))
    return [each for each in statements if essence(each) not in known]


class SampleNames(NamedTuple):
    """What a sample may have been called. Heat ids wrap, so one counts only for a time from `start` to `end`."""

    sample_id: str | None
    stamp: int
    heat: str | None
    start: int
    end: int
