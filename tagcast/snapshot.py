"""A sensor's facts on their way to the store, or back from it.

The store keeps `SensorState` as JSON by field name, so a new field needs only a default.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.events import LabResult, Sample
from tagcast.statements import Statement
from tagcast.times import NEVER

Fitted = Mapping[int, bytes]  # by horizon: the numbers that a grade's models have fitted, which are only a cache


@dataclass
class BufferState:
    """One tag's newest sample that has been read, and the newest ones that have not."""

    value: float
    stamp: int
    bad_stamp: int
    times: list[int]
    values: list[float]


@dataclass
class InputsState:
    """What is known of the process tags."""

    rows: int = 0  # that have been checked
    statistics: dict[str, dict[str, float]] = field(default_factory=dict)  # by tag, then by name
    mode_statistics: dict[str, dict[str, float]] = field(default_factory=dict)  # of `running`, `grade` and target
    flags: dict[str, int] = field(default_factory=dict)  # the faults at the newest row
    buffers: dict[str, BufferState] = field(default_factory=dict)
    grades: list[str] = field(default_factory=list)  # the names that have been seen


@dataclass
class AssemblerState:
    """The messages on the lab's tags that later ones are judged by, or that wait for their other half."""

    previous: tuple[int, float] | None = None  # the last message's stamp and value
    standing: list[Sample] = field(default_factory=list)  # the newest value and the newest companion
    fresh: list[str] = field(default_factory=list)  # the tags of those that no result has used yet
    since: int = NEVER
    latest: int = NEVER
    changed: bool = False
    interrupted: bool = False  # the lab's tag has been bad since that message
    message_ids: list[tuple[str, int]] = field(default_factory=list)  # of the last messages, each with its tag


@dataclass
class LedgerState:
    """What operators have decided."""

    paused: bool = False
    exclusions: list[tuple[int, int]] = field(default_factory=list)
    resets: list[int] = field(default_factory=list)  # when the bias was reset
    read_up_to: int = 0  # the place in the store of the last decision that the sensor has taken up


@dataclass(frozen=True)
class StepState:
    """An input's steps that no lab result has confirmed yet. Sizes are in the input's units."""

    shows_at: int  # by then its last jump shows in the forecast
    net: float  # the sum of its steps
    passing: float  # the largest jump that is still on its way through the lags
    since: int = NEVER  # its first jump
    rarity: float = 2.0  # its largest step, over the largest change that would have passed
    earlier: "StepState | None" = None  # the same before its last steps, which results can confirm sooner


@dataclass(frozen=True)
class StagesState:
    """How long a sensor's batches run."""

    length: int = 0  # from a batch's start to its sample, usually. 0 unless the inputs move meanwhile
    recent: list[tuple[int, int]] = field(default_factory=list)  # the rows and the length of each of the last few


@dataclass
class SensorState:
    """The small part of a snapshot, which is written whole each time."""

    now: int
    lab: str
    cadence: int
    inputs: InputsState = field(default_factory=InputsState)
    assembler: AssemblerState = field(default_factory=AssemblerState)
    ledger: LedgerState = field(default_factory=LedgerState)
    heats: list[tuple[int, str]] = field(default_factory=list)  # the start and id of each recent heat
    stages: StagesState = field(default_factory=StagesState)
    surprises: dict[str, StepState] = field(default_factory=dict)  # the unconfirmed steps, by input
    real_steps: dict[str, StepState] = field(default_factory=dict)  # by input: one that results have confirmed
    refuted_steps: dict[str, StepState] = field(default_factory=dict)  # by input: one that they have refuted
    lost_inputs: dict[str, int] = field(default_factory=dict)  # until when each one keeps the forecast in doubt
    grade_changes: list[tuple[int, float]] = field(default_factory=list)  # when, and how far the forecast moved


@dataclass
class InputRows:
    """Checked inputs, a row per time. The last three have a column per name."""

    names: tuple[str, ...]
    time: NDArray[np.int64]
    running: NDArray[np.bool_]
    grade: NDArray[np.float64]
    cadence: NDArray[np.float64]
    value: NDArray[np.float64]
    stamp: NDArray[np.int64]
    lost: NDArray[np.bool_]

    def arranged(self, names: tuple[str, ...]) -> "InputRows":
        """The same rows for other inputs. One that is new has been lost so far."""
        value = by_name(self.value, self.names, names, math.nan)
        stamp, lost = by_name(self.stamp, self.names, names, NEVER), by_name(self.lost, self.names, names, True)
        return InputRows(names, self.time, self.running, self.grade, self.cadence, value, stamp, lost)


@dataclass
class IssuedRows:
    """Forecasts that a result may yet come for: a row per tick, and a column per name."""

    names: tuple[str, ...]  # the numbers of `Issued`, then the members
    time: NDArray[np.int64]
    numbers: NDArray[np.float64]


StoredRows = tuple[InputRows | None, dict[int, IssuedRows]]  # as in a snapshot


@dataclass
class SensorSnapshot:
    """`Sensor.snapshot` gives what has changed since it was last called; `Sensor.restore` takes all that is stored."""

    state: SensorState | None = None  # None for a sensor that has never run
    results: list[LabResult] = field(default_factory=list)  # in order of arrival
    waiting: list[Statement] = field(default_factory=list)  # received, and not yet taken up
    older: dict[float, int] = field(default_factory=dict)  # by grade: learned results before `results`
    inputs: InputRows | None = None
    issued: dict[int, IssuedRows] = field(default_factory=dict)  # by horizon
    statements: list[Statement] = field(default_factory=list)  # of its lab, in the order of their filing


def by_name(table: NDArray[Any], names: Sequence[str], wanted: Sequence[str], absent: Any) -> NDArray[Any]:
    """The columns of a stored table, in the order of the names wanted today."""
    padded = np.column_stack([table, np.full(len(table), absent, table.dtype)])
    return padded[:, [names.index(name) if name in names else -1 for name in wanted]]
