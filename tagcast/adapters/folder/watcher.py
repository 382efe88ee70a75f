"""Finds the exports in a folder that are new or changed, and waits for those that are still being written."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from polars.exceptions import PanicException

from tagcast.adapters.files.cells.instants import check_zone
from tagcast.adapters.files.tables.grids import MAX_BYTES, ExportFile
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.folder.export import read_export
from tagcast.adapters.folder.lab_record import LabRecord
from tagcast.adapters.polling import Row, in_config_words
from tagcast.config.kinds.folder import FolderConnection
from tagcast.errors import UserError
from tagcast.times import SECOND

FINISHED_AFTER = 30.0  # seconds without a change, after which a file's last line and its faults are taken seriously
_TEXT, _PACKED = (".csv", ".tsv", ".txt"), (".xlsx", ".xls", ".parquet")
_MAX_PROCESS_ROWS = 1_000_000


@dataclass
class _SeenFile:
    """One state of one file."""

    stamp: tuple[int, int]  # its time of change in ms, and its size
    quiet_since: float  # by the monotonic clock, as a file server's may be off
    read: bool = False  # as far as it could be, while it was young
    done: bool = False


class FolderWatcher:
    """A `RowSource` that reads each state of each file once. It never changes the folder."""

    give_up_after = math.inf  # a second look would take the files of the first as read

    def __init__(self, config: FolderConnection, wanted: WantedNames, patient: bool = True) -> None:
        """One that is not `patient` looks only once, and so takes each file as finished."""
        self._patient = patient
        self._file_faults: dict[str, str] = {}
        self._labs = {name: LabRecord(name, wanted.heats.get(name)) for name in wanted.labs}
        self._process = np.empty(0, np.int64)  # the times of the inputs' rows
        self._unsent: list[Row] = []  # so that a poll which fails halfway loses nothing
        self._folder, self._reading, self._wanted = config.path, config.reading, wanted
        self._files: dict[Path, _SeenFile] | None = None
        try:
            check_zone(config.timezone)
        except UserError as error:
            raise UserError(in_config_words(str(error))) from None

    @property
    def faults(self) -> dict[str, str]:
        return self._file_faults | {name: lab.fault for name, lab in self._labs.items() if lab.fault}

    def fetch(self, since: int) -> list[Row]:
        stamps, now = self._look(), time.monotonic()
        if self._files is None:
            ages = {path: max(time.time() - stamp[0] / SECOND, 0) for path, stamp in stamps.items()}
            self._files = {
                path: _SeenFile(stamp, now - ages[path], done=stamp[0] < since) for path, stamp in stamps.items()
            }
        known = {path: seen for path, seen in self._files.items() if stamps.get(path) == seen.stamp}
        self._files = {path: known.get(path) or _SeenFile(stamp, now) for path, stamp in stamps.items()}
        self._file_faults = {name: why for name, why in self._file_faults.items() if self._folder / name in stamps}
        for path, seen in self._files.items():
            finished = not self._patient or now - seen.quiet_since >= FINISHED_AFTER
            if not seen.done and (finished or not seen.read):
                self._read(path, seen, finished)
        times = [row.time for row in self._unsent if row.name in (self._wanted.inputs or ())]
        if times:
            self._process = np.union1d(self._process, times)[-_MAX_PROCESS_ROWS:]
        for lab in self._labs.values():
            changes = lab.take_changes(self._process if len(self._process) else None)
            self._unsent += [row._replace(date_order=self._reading.date_order) for row in changes]
        rows, self._unsent = self._unsent, []
        return rows

    def _look(self) -> dict[Path, tuple[int, int]]:
        """The exports, oldest first. Programs write their temporary files under other names."""
        try:
            paths = [path for path in self._folder.iterdir() if path.suffix.lower() in _TEXT + _PACKED]
        except OSError as error:
            raise UserError(f"cannot read the folder {self._folder}: {error.strerror or error}") from None
        stamps = {}
        for path in sorted(paths):
            try:
                if path.is_file() and not path.name.startswith((".", "~")):
                    stamps[path] = path.stat().st_mtime_ns // 1_000_000, path.stat().st_size
            except OSError:
                continue  # moved away meanwhile
        return dict(sorted(stamps.items(), key=lambda item: item[1][0]))

    def _read(self, path: Path, seen: _SeenFile, finished: bool) -> None:
        """Until the file is finished, its last line must have ended, and its faults are not named."""
        changed, size = seen.stamp
        try:
            with path.open("rb") as file:
                data = file.read(min(size, MAX_BYTES + 1))
            whole = data if finished or path.suffix.lower() in _PACKED else _whole_lines(data)
            rows, labs = read_export(ExportFile(path, whole), self._wanted, self._reading, changed)
        except OSError as error:  # such as Windows' lock on a file that is open; the next poll tries again
            fault = f"cannot read {path}: {error.strerror or error}"
        except (Exception, PanicException) as error:  # one bad file must not hold up the others
            seen.read, seen.done = True, finished
            fault = in_config_words(str(error)) if isinstance(error, UserError) else f"cannot read {path} ({error!r})"
        else:
            self._unsent += rows
            for name, columns in labs.items():
                self._labs[name].add(columns, path.name, changed)
            seen.read, seen.done = True, len(whole) == len(data)
            self._file_faults.pop(path.name, None)
            return
        if finished:
            self._file_faults[path.name] = fault


def _whole_lines(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    return data[: end + (data[end : end + 1] == b"\0")]  # in UTF-16 a line ends in two bytes
