"""What flows between the adapters and the core. Times and durations are whole milliseconds."""

import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagcast.reasons import InputFault, Reason, Reasons
from tagcast.times import SECOND, format_time
from tagcast.wording import describe

Status = Literal["good", "uncertain", "bad"]
STATUSES: tuple[Status, ...] = ("good", "uncertain", "bad")

# "initial": the present value, sent on subscribing, which may have been seen before.
# "historical": filed under its own time, never as the current value.
SampleKind = Literal["live", "initial", "historical"]


class Sample(NamedTuple):
    """One value of one tag, as a connection received it."""

    tag: str
    time: int | None  # the source's stamp; None when it gave none, so that the service's clock applies
    value: float | str  # NaN for bad quality or a lost link; a date and time comes as its milliseconds
    kind: SampleKind = "live"
    heat: str | None = None  # set when a lab message names its heat
    reported: int | None = None  # a row of a lab's table: when it was known. `time` is then its sample time
    message_id: int | None = None  # names the broker's message that brought it; the same when that is sent again
    resent: bool = False  # the broker has sent that message before, so it may be on disk already
    late: bool = False  # it has no stamp, and waited at the source for a long or unknown time
    cancelled: bool = False  # the lab has no valid value for this sample now
    sample_id: str | None = None  # the LIMS's own id of the sample
    stamp: int | None = None  # a stamp that names no zone, as the source wrote it: its clock time, taken as UTC
    revised: int | None = None  # when the source wrote this version of the row, such as when its file was saved
    held: bool = False  # from a column that holds its value between results, so only a change is a result
    quality: str | None = None  # the word for a result's quality, where that is not known to mean good or bad
    imported: bool = False  # it comes from a record, which may be older than what a connection has said
    date_order: str | None = None  # the order of day and month that its connection was told to read stamps in

    @property
    def is_current(self) -> bool:
        """Whether it counts as the tag's present value."""
        return self.kind != "historical" and not self.cancelled


@dataclass(frozen=True)
class Series:
    """Many values of one tag, oldest first."""

    times: NDArray[np.int64]
    values: NDArray[np.float64]  # NaN for a bad sample; an absent one has no entry
    labels: list[str] | None = None  # the cells as text, for a heat id or a grade
    arrived: NDArray[np.int64] | None = None  # when each lab result was known, if the file says
    unit: str = ""
    description: str = ""
    # Of a lab's results. Each list has a text for each of `times`, which is empty where that row has none.
    sample_ids: list[str] | None = None
    heats: list[str] | None = None
    stamps: NDArray[np.int64] | None = None  # as `Sample.stamp`
    held: bool = False  # the column holds its value between results
    is_table: bool = False  # each row is a result, also when it equals the last
    cancelled: tuple[Sample, ...] = ()  # the rows that the lab has taken back


@dataclass(frozen=True)
class Record:
    """A plant's history, from files or from a simulator."""

    series: dict[str, Series]
    rows: NDArray[np.int64]  # the distinct times of the process rows
    notes: list[str] = field(default_factory=list)  # what was left out or assumed, and why
    # "zone-assumed": a file named no zone, and UTC was taken. "row-order": it had no times.
    time_source: Literal["stated", "zone-assumed", "row-order"] = "stated"


@dataclass(frozen=True, slots=True)
class Forecast:
    """The quality at `time` plus `horizon`, with its 90% interval. A `bad` one has no numbers."""

    time: int
    sensor: str
    horizon: int
    value: float | None
    lower: float | None
    upper: float | None
    status: Status
    reasons: Reasons
    valid_until: int
    heat: str | None = None
    off_spec: float | None = None  # the chance of a result outside the sensor's `spec`, if it has one
    sample_due: bool = False  # a lab sample taken now could end a doubt, and none is known to be on its way

    @property
    def reason(self) -> str:
        """The reasons in words."""
        return describe(self.reasons)

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        seconds = self.horizon / SECOND
        return _message(self) | {"horizon": int(seconds) if seconds.is_integer() else seconds}


@dataclass(frozen=True, slots=True)
class Advice:
    """The move for one manipulated tag. Withheld advice is `bad` and has no `advised`."""

    time: int
    sensor: str
    tag: str
    current: float | None
    advised: float | None
    status: Status
    reasons: Reasons
    expects: str  # in words: what the move should do, and by when
    valid_until: int
    quality_before: float | None = None  # of the material dosed now, with no move
    quality_after: float | None = None  # and with the moves of all tags
    due: int | None = None  # when the product will show it
    target: float | None = None  # the quality aimed at
    aim_low: float | None = None  # with no target: the spec's limits, each drawn in by the margin that `risk` needs
    aim_high: float | None = None
    goal: float | None = None  # where the tag is heading, which may be several steps away
    saving: float | None = None  # per hour or heat, with all the tags that are solved together at their goals

    @property
    def reason(self) -> str:
        """The reasons in words."""
        return describe(self.reasons)

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        return _message(self)


_TIMES = ("time", "valid_until", "due")


def _message(event: Forecast | Advice) -> dict[str, Any]:
    """Each field under its own name. An optional one is left out where it does not apply."""
    message: dict[str, Any] = {}
    for each in fields(event):
        value = getattr(event, each.name)
        if each.name == "reasons":
            message |= {"reason": event.reason, "codes": [reason.message() for reason in value]}
        elif value is not None or each.default is MISSING:
            message[each.name] = format_time(value) if each.name in _TIMES else value
    return message


class HealthChange(NamedTuple):
    """From `time` on, a tag has this fault, or none."""

    time: int
    tag: str
    fault: InputFault | None


LabState = Literal["received", "learned", "held", "rejected", "excluded", "paused", "stopped", "without-inputs"]

Verdict = Literal["accepted", "rejected", "cancelled"]  # an operator's first two, or else the lab's last


class Issued(NamedTuple):
    """What had been forecast for a lab's sample. NaN where nothing had."""

    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    last_lab: float = math.nan  # the newest result known then
    off_spec: float = math.nan

    @property
    def margin(self) -> float:
        """Half the interval's width."""
        return (self.upper - self.lower) / 2

    def miss(self, found: float) -> float:
        """How far the lab's value lies from the forecast, in half-widths of the band on that side."""
        error = found - self.value
        # A side may have been cut short by what is possible.
        side = max(self.upper - self.value if error > 0 else self.value - self.lower, self.margin / 2)
        return abs(error) / side if side else math.inf if error else 0.0


# The `lags` of a batch that is learned by stage. The columns are an input's value, mean so far, and first value.
COURSE_EDGES = (0, 1, 2, 3)


@dataclass(frozen=True, slots=True, eq=False)
class Pairing:
    """The inputs of a result's sample time, and what each member made of them. The mappings go by horizon."""

    inputs: tuple[str, ...]  # the rows of the profiles
    lags: tuple[int, ...]  # the edges of their columns
    profiles: Mapping[int, NDArray[np.float64]]
    members: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    imported: tuple[str, ...] = ()  # the inputs that came from an import, and so may be replaced by another
    # Once an import has filled in inputs: what a sensor with them would have forecast, and each of its members.
    # They go by the places of that sensor's inputs among `inputs`, and by horizon.
    hindcasts: Mapping[tuple[tuple[int, ...], int], tuple[Issued, Mapping[str, float]]] = field(default_factory=dict)

    def places(self, inputs: Iterable[str]) -> tuple[int, ...]:
        """Where those of these inputs are that it has, in rising order."""
        return tuple(sorted(self.inputs.index(name) for name in inputs if name in self.inputs))

    def checksum(self) -> int:
        forecasts = [np.array(issued) for issued, _ in self.hindcasts.values()]
        return zlib.crc32(b"".join([each.tobytes() for each in (*self.profiles.values(), *forecasts)]))


@dataclass(slots=True, eq=False)
class LabResult:
    """A lab result as one sensor has judged it.

    The pairing is most of its size, so a live sensor keeps only the `checksum` of an older one in memory.
    """

    sampled: int
    arrived: int
    value: float
    heat: str | None = None
    state: LabState = "received"
    note: Reason | None = None  # why it is held, or what else there is to say of it
    sample: str = ""  # the name of its sample, which is unique in its lab and never changes
    revision: int = 0  # how many statements about the sample it has taken into account
    verdict: Verdict | None = None
    quality: str | None = None  # a word for its quality that is not known to mean good
    moves: int = 0  # how often its sample time has been changed
    set_aside: Literal["paused", "stopped"] | None = None  # it arrived in a pause, or was sampled in a standstill
    accepted: bool = False  # an operator, or later results, vouch for it
    earlier: tuple[float, ...] = ()  # values that corrections have replaced
    grade: float = 0.0
    issued: Mapping[int, Issued] = field(default_factory=dict)  # by horizon
    inputs: tuple[str, ...] = ()  # those that it was paired with
    checksum: int | None = None  # of its pairing; None if the inputs of its time are not known
    pairing: Pairing | None = field(default=None, repr=False)

    @property
    def ages(self) -> list[int]:
        """Of a batch that is learned by stage: the times since its start at which it was paired, rising.

        Each has its own forecast in `issued` and its own profile, filed like a horizon under the age plus one.
        """
        return sorted(key - 1 for key in self.issued if key) if self.heat else []

    @property
    def is_paired(self) -> bool:
        return self.checksum is not None

    @property
    def key(self) -> str:
        """What people call it: its heat, or else its sample time."""
        return format_time(self.sampled) if self.heat is None else self.heat

    @property
    def is_cancelled(self) -> bool:
        return self.verdict == "cancelled"

    def pair(self, pairing: Pairing) -> None:
        self.pairing, self.inputs, self.checksum = pairing, pairing.inputs, pairing.checksum()


# "enter-another" enters a result though there is one for almost the same time.
# "correct" changes a result's value, its sample time or both, and "move" its sample time alone.
ActionKind = Literal[
    "enter", "enter-another", "correct", "move", "accept", "reject",
    "pause", "resume", "exclude", "include", "reset-bias",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Action:
    """What an operator or engineer did to a sensor."""

    kind: ActionKind
    key: str | None = None  # correct, move, accept, reject: the result's `sample` or `key`. enter: the heat, if any
    value: float | None = None  # enter, correct: the result
    start: int | None = None  # enter, correct, move: the sample time. exclude, include: the period
    end: int | None = None
    who: str = ""
    comment: str = ""
    based_on: int | None = None  # the `revision` of the result that the operator saw; 0 if they saw none
