"""Notices when forecasts have become lastingly worse."""

_RESTART = 256  # results
_PRIMING = 30  # usual errors shown to a fresh test, so that it knows their size
_TOLERANCE = 0.8  # usual errors by which errors may grow without counting as a drift
_THRESHOLD = 10.0  # usual errors of excess in all: about three large misses in a row
_CAP = 5.0  # one wild result is no drift


class DriftDetector:
    """river's Page-Hinkley test on the size of errors, relative to their usual size."""

    def __init__(self) -> None:
        from river.drift import PageHinkley  # takes a second to load, which the plain models can spare

        self._test = PageHinkley(min_instances=0, delta=_TOLERANCE, threshold=_THRESHOLD, alpha=1.0, mode="up")
        self._restart()

    def notices(self, relative_error: float, unseen: int, count: int) -> bool:
        """Forecasts that were out at the same time share their error, so only one of every `unseen + 1` is tested."""
        drifted = False
        if count % (unseen + 1) == 0:
            self._test.update(min(abs(relative_error), _CAP))
            drifted = bool(self._test.drift_detected)
        if drifted or count % _RESTART == 0:  # a fixed point from which a rebuilt learner keeps step
            self._restart()
        return drifted

    def _restart(self) -> None:
        self._test = self._test.clone()
        for _ in range(_PRIMING):
            self._test.update(1.0)
