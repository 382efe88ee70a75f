"""The log file of `tagcast run`."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from tagcast.errors import UserError

LOG_BYTES, OLD_LOGS = 10 * 2**20, 5


class RotatingLog(RotatingFileHandler):
    """Loses nothing when Windows refuses to rename a file that another program holds open.

    The log then grows past its size until the file is let go.
    """

    def __init__(self, path: Path, size: int, old_logs: int) -> None:
        super().__init__(path, "a", size, old_logs, "utf-8", errors="backslashreplace")

    def doRollover(self) -> None:
        if self.stream:
            self.stream.close()
        with suppress(OSError):
            self._rotate()
        self.stream = self._open()

    def _rotate(self) -> None:
        """Takes up a rotation that was stopped half way, so that no old log goes before its turn."""
        old = [Path(f"{self.baseFilename}.{number}") for number in range(self.backupCount + 1)]
        if not old[0].exists():
            Path(self.baseFilename).replace(old[0])
        gap = next((number for number, path in enumerate(old) if not path.exists()), self.backupCount)
        for number in range(gap, 0, -1):
            old[number - 1].replace(old[number])


def log_to(path: Path) -> logging.Handler:
    """Adds the file to the log, in the format of standard error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingLog(path, LOG_BYTES, OLD_LOGS)
    except OSError as error:
        raise UserError(f"--log-file: cannot write {path}: {error.strerror}") from None
    root = logging.getLogger()
    handler.setFormatter(root.handlers[0].formatter)
    root.addHandler(handler)
    return handler
