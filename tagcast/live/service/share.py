"""The part of a config that one process is to run, and its right to run it."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tagcast.adapters.base import Tenancy
from tagcast.config import Plant
from tagcast.live.service.request_files import FileMailbox
from tagcast.live.service.requests import Mailbox
from tagcast.store import Backend, backend_at


@dataclass
class StandbyStatus:
    """What a process waits for."""

    waiting: dict[str, str | None] = field(default_factory=dict)  # by sensor: the machine that runs it, if any does
    trouble: str | None = None  # why the database cannot be used

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        return {"sensors": self.waiting, "trouble": self.trouble}


class Share:
    """With the store in SQLite, a process runs all of its share for as long as it lives.

    `subset` says that other processes run the config's other sensors. `source` is the config's file, which is read
    again on a reload.
    """

    def __init__(self, plant: Plant, subset: bool = False, source: Path | None = None) -> None:
        self.plant, self.subset = plant, subset
        self.source = source and source.absolute()
        self.instance = hashlib.sha256(repr(sorted(plant.sensors)).encode()).hexdigest()[:8] if subset else ""
        self.tenancy = Tenancy()
        self.status = StandbyStatus()

    def backend(self) -> Backend:
        return backend_at(self.plant)

    def open_mailbox(self) -> Mailbox:
        return FileMailbox(self.plant.state_dir, list(self.plant.sensors) if self.subset else None)

    def take(self, plant: Plant) -> Plant:
        """Claims what it can of a config, and gives that part."""
        return plant

    def is_whole(self, taken: Plant, wanted: Plant) -> bool:
        """Whether no other process runs a sensor of the config."""
        return not self.subset and taken.sensors.keys() == wanted.sensors.keys()

    def keep_only(self, sensors: Collection[str]) -> None:
        """Lets go of the other sensors."""

    def heard_until(self, sensors: Collection[str]) -> int | None:
        """Until when the process that last ran these had all its connections, if it has said so."""
        return None
