"""How a sensor reaches the facts that it no longer holds in memory."""

from collections.abc import Sequence
from typing import Protocol

from tagcast.events import LabResult, Pairing
from tagcast.snapshot import StoredRows


class Archive(Protocol):
    """Gives back what one sensor's snapshots held. These calls are the core's only way to older facts.

    A sensor that has an archive lets go of what it has handed over, so each snapshot must be saved before the sensor
    is used again. One without keeps everything in memory.
    """

    def rows(self, start: int, end: int) -> StoredRows:
        """The inputs and forecasts, from those in force at `start` up to `end`."""

    def pairings(self, results: Sequence[LabResult]) -> list[Pairing | None]:
        """The pairing of each of these results."""

    def has_result(self, result: LabResult) -> bool:
        """Whether this result was saved, with its value or with a correction of it."""
