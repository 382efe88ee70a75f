"""Fitted numbers in files beside the store. Losing them costs only time at the next start."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tagcast.snapshot import Fitted

log = logging.getLogger("tagcast")


class FittedCache:
    """A file for each sensor and horizon. The models tell for themselves whether one is whole and up to date."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "cache"

    def read(self, sensor: str, horizons: Iterable[int]) -> Fitted:
        try:
            return {horizon: self._path(sensor, horizon).read_bytes() for horizon in horizons}
        except OSError:
            return {}

    def write(self, sensor: str, fitted: Fitted) -> None:
        for horizon, packed in fitted.items():
            path = self._path(sensor, horizon)
            try:
                self._folder.mkdir(exist_ok=True)
                path.write_bytes(packed)
            except OSError as error:
                log.debug("%s is not cached: %s", sensor, error)
                with suppress(OSError):  # on a full disk, the facts need the room
                    path.unlink()

    def rename(self, sensor: str, new_name: str) -> None:
        with suppress(OSError):
            for path in list(self._folder.glob(self._path(sensor, "*").name)):
                path.replace(self._path(new_name, path.name.partition("-")[2]))

    def _path(self, sensor: str, horizon: int | str) -> Path:
        return self._folder / f"{hashlib.sha256(sensor.encode()).hexdigest()[:24]}-{horizon}"
