"""Notices when forecasts have become lastingly worse."""

_TOLERANCE = 1.8  # usual errors; anything less does not count towards a drift
_THRESHOLD = 10.0  # usual errors of excess in all: about four large misses in a row
_CAP = 5.0  # usual errors; one wild result is no drift


class DriftDetector:
    """A cumulative sum (CUSUM) test on the size of errors, relative to their usual size."""

    def __init__(self) -> None:
        self._excess = 0.0

    def notices(self, relative_error: float, unseen: int, count: int) -> bool:
        """Forecasts that were out at the same time share their error, so only one of every `unseen + 1` is tested."""
        if count % (unseen + 1) == 0:
            self._excess = max(self._excess + min(abs(relative_error), _CAP) - _TOLERANCE, 0.0)
        drifted = self._excess > _THRESHOLD
        if drifted:
            self._excess = 0.0
        return drifted
