"""How long the rows of inputs and forecasts are kept, and where: in memory, or in the archive."""

from dataclasses import replace

from tagcast.config import SensorConfig
from tagcast.snapshot import StoredRows
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.pairing import IssuedForecasts
from tagcast.times import DAY, NEVER

# A result can be paired for this many lab delays after its sample, and for this many rows if that is longer.
_LATE_LAB_DELAYS, _LATE_ROWS = 4, 8640
_MOST_FOR_LATE_ROWS, _KEPT_WITHOUT_STEP = 2 * DAY, 7 * DAY
_LAB_DELAYS_AT_HAND, _ROWS_AT_HAND = 2, 200  # the same for what stays in memory; the checks look back 192 rows


class PastRows:
    """Few results come days late. So where there is an archive, the older rows wait there until one does."""

    def __init__(
        self, config: SensorConfig, step: int, window: InputWindow, issued: IssuedForecasts, archive: Archive | None
    ) -> None:
        self._config, self._window, self._issued, self._archive = config, window, issued, archive
        by_rows = min(_MOST_FOR_LATE_ROWS, _LATE_ROWS * step) if step else _KEPT_WITHOUT_STEP
        self._kept = self._at_hand = max(_LATE_LAB_DELAYS * config.lab_delay, by_rows)
        if archive and step:
            self._at_hand = min(self._kept, max(_LAB_DELAYS_AT_HAND * config.lab_delay, _ROWS_AT_HAND * step))
        self.reach = 0  # how far before its sample a result looks; it follows the lags
        self._whole_from = self._kept_from = self._issued_from = NEVER

    @property
    def retention(self) -> int:
        return self.reach + self._kept

    def recall(self, time: int) -> None:
        """Brings back the rows from `time` on, as far as they are kept. Rows counted from the end keep their place."""
        start = max(time, self._kept_from)
        if self._archive and start < self._whole_from:
            self._prepend(self._archive.rows(start, self._whole_from), self._whole_from)
            self._whole_from = start

    def forget(self, now: int) -> None:
        """Drops what no result can need any more, and what can be read again."""
        self._kept_from = now - self.retention
        saved_until = min(self._window.saved_until, self._issued.saved_until)
        start = max(self._kept_from, min(now - self.reach - self._at_hand, saved_until))
        self._window.forget_before(start)
        self._issued.forget_before(start)
        self._whole_from = max(self._whole_from, start)

    def restore(self, rows: StoredRows, now: int, same_lab: bool) -> None:
        """`rows` may be left empty where there is an archive. Forecasts of another lab count for nothing."""
        self._issued_from = NEVER if same_lab else now + 1
        self._issued.saved_until = now
        self._prepend(rows, now)
        self._whole_from, self._kept_from = now, now - self.retention
        self.recall(now - self.reach - self._at_hand)

    def _prepend(self, rows: StoredRows, until: int) -> None:
        inputs, issued = rows
        if inputs:
            self._window.prepend(replace(inputs, grade=inputs.grade * bool(self._config.grade)), until)
        self._issued.prepend(issued, self._issued_from, until)
