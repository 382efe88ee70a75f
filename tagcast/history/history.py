"""What one sensor made of a record, on its way into the store."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from tagcast.events import LabResult
from tagcast.snapshot import SensorSnapshot
from tagcast.store import Store, StoreReader

ALL_RESULTS = 2**31


@dataclass
class History:
    """The snapshot holds the statements that are new, the results that are new or have gained inputs, and the state.

    Its inbox has the statements that change a stored result, or that arrived after the record's end.
    """

    sensor: str
    lab: str
    origin: str  # for the audit trail, such as the files' names
    given: list[str]  # the inputs that the record has
    whole: bool  # it has all of the sensor's process tags
    start: int  # of its rows
    retention: int  # how far back the sensor keeps inputs
    cadence: int  # of its lags
    differing: int = 0  # its results that are stored with another value
    read_up_to: int = 0  # the place of the last stored statement that it knew of
    snapshot: SensorSnapshot = field(default_factory=SensorSnapshot)

    def to_store(self, store: Store) -> dict[str, Any]:
        """Saves it in a store of its own, for a service to read. Gives the rest of what `from_store` needs."""
        with store.transaction():
            store.save_snapshot(self.sensor, self.snapshot)
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "snapshot"}

    @classmethod
    def from_store(cls, reader: StoreReader, particulars: dict[str, Any]) -> Self:
        snapshot = reader.snapshot(particulars["sensor"], particulars["lab"], ALL_RESULTS)
        snapshot.statements, _ = reader.statements(particulars["lab"])
        return cls(**particulars, snapshot=snapshot)


def inputs_of(result: LabResult) -> set[str]:
    """Those of which it has a whole profile at its sample."""
    if result.pairing is None:
        return set()
    profiles = zip(result.pairing.inputs, result.pairing.profiles[0], strict=True)
    return {name for name, profile in profiles if np.isfinite(profile).all()}


def has_inputs(result: LabResult) -> bool:
    return result.pairing is not None and any(np.isfinite(each).any() for each in result.pairing.profiles.values())
