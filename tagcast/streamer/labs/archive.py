"""How a sensor reaches the facts that it does not hold in memory."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from tagcast.events import LabResult, Pairing
from tagcast.snapshot import StoredRows
from tagcast.statements import SampleNames, Statement


class Archive(Protocol):
    """Gives back what one sensor's snapshots held, and the statements of all sensors of its lab.

    These calls are the core's only way to older facts. A sensor that has an archive lets go of what it has handed over,
    so each snapshot must be saved before the sensor is used again. One without keeps everything in memory.
    """

    def rows(self, start: int, end: int) -> StoredRows:
        """The inputs and forecasts, from those in force at `start` up to `end`."""

    def pairings(self, results: Sequence[LabResult]) -> list[Pairing | None]:
        """The pairing of each of these results."""

    def result(self, sample: str) -> LabResult | None:
        """The sensor's result for a sample."""

    def statements_about(self, samples: Collection[str]) -> list[Statement]:
        """Each sample's in the order of their filing."""

    def samples_called(self, names: SampleNames) -> set[str]:
        """Those that have been given any of these names."""

    def reading_ahead(self, wanted: Collection[SampleNames]) -> AbstractContextManager[None]:
        """Fetches these samples and their statements at once, for the calls in the block. Save nothing meanwhile."""

    def samples_around(self, time: int, count: int) -> set[str]:
        """Those of the `count` statements on each side of a sample time."""

    def decisions_after(self, place: int) -> list[tuple[int, Statement]]:
        """The operators' statements after that place in the order of filing, each with its own."""
