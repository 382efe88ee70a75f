"""How the fits of a streaming method are scheduled and adopted."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from tagcast.models.base import Fitter, Floats, InlineFitter
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.fitted import NotPlainDataError
from tagcast.models.online.training.features import Newest
from tagcast.models.online.training.history import TrainingSet

FIRST_FIT = 6  # results; fewer say nothing about the inputs
_AFTER_DRIFT = (0, 4, 10, 20, 40)  # results after a drift at which a method that forgets is fitted again
_AFTER_CHANGE = (0, 16, 48)  # the same for every method, after an input has come or gone
_UNSETTLED_PERIOD = 64  # results between fits while inputs come and go, in place of a fit at each change
_EAGER_COUNTS = range(8, 256)  # of results. Before them every method is fitted often, and after them a fit gains little
_EAGER_AFTER = 12  # results after a drift or a change, at which an eager method is fitted: only once, as it is dear
_RETRY = 16  # results between tries of a fit that failed
_PROBES = 48  # rows on which each input's influence is measured


@dataclass(frozen=True, slots=True)
class Method:
    """A kind of model, and when to fit it. `fit(window, keep_inputs)` may run in another process."""

    fit: Callable[..., OnlineModel]
    rows: int  # the most that a fit sees
    period: int | None = None  # the most results between fits. None: it needs one fit, which is instant
    forgets: bool = False  # is fitted again after a drift
    eager: bool = False  # serves from the first result, and is fitted twice as often while results are few
    takes_setup: bool = False  # `fit` also takes the keyword `setup`
    reads_grey: bool = False  # its models use GM(1,1)'s level of the lab

    def is_due(self, count: int, since_drift: int, since_change: int, unsettled: bool) -> bool:
        """Fits come at fixed counts, ever further apart: two for each doubling, and then one per period."""
        if self.period is None or count < FIRST_FIT:
            return False
        step = min(self.period, 1 << (count.bit_length() - 2 - (self.eager and count in _EAGER_COUNTS)))
        if unsettled:
            step = min(step, _UNSETTLED_PERIOD)
        if self.eager:
            return count % step == 0 or _EAGER_AFTER in (since_drift, since_change)
        return count % step == 0 or since_change in _AFTER_CHANGE or (self.forgets and since_drift in _AFTER_DRIFT)


def fit_and_probe(method: Method, window: TrainingSet, keep: int | None) -> tuple[OnlineModel, Floats]:
    """The model, and how far its forecasts move when each input in turn is swapped for its value at another time."""
    with np.errstate(all="ignore"):
        model = method.fit(window, keep)
        profiles = window.profiles(np.linspace(0, len(window) - 1, min(len(window), _PROBES)).astype(int))
        times = np.full(len(profiles), window.times.max())
        usual = model.predict(times, profiles)
        influence = np.zeros(profiles.shape[1])
        others, changed = np.random.default_rng(0).permutation(profiles), profiles.copy()
        for index in model.inputs:
            changed[:, index] = others[:, index]
            influence[index] = np.abs(model.predict(times, changed) - usual).mean()
            changed[:, index] = profiles[:, index]
    if not (np.isfinite(usual).all() and np.isfinite(influence).all()):
        raise FloatingPointError("the fitted model gives no finite forecast")
    return model, influence


class _PendingFit:
    """A fit that has been started on the first `count` results, and not yet adopted."""

    def __init__(self, future: Future[tuple[OnlineModel, Floats]], count: int) -> None:
        self.future, self.count = future, count

    def __getstate__(self) -> tuple[tuple[OnlineModel, Floats], int]:
        """A future can be neither copied nor saved, but its result can."""
        if not self.future.done() or self.future.cancelled() or self.future.exception():
            raise NotPlainDataError("a fit under way")
        return self.future.result(), self.count

    def __setstate__(self, state: tuple[tuple[OnlineModel, Floats], int]) -> None:
        result, self.count = state
        self.future = Future()
        self.future.set_result(result)


class Member:
    """Runs one method. A fit started at one result is adopted at the next, and then learns what it missed.

    A model that fails is dropped until a later fit succeeds.
    """

    def __init__(self, method: Method, fitter: Fitter, keep: int | None) -> None:
        self.method = method
        self.model: OnlineModel | None = None
        self.influence: Floats | None = None
        self.failure: str | None = None
        self._fitter, self._keep = fitter, keep
        self._fitting: _PendingFit | None = None
        self._wanted = False

    def learn(self, window: TrainingSet, newest: Newest, count: int) -> None:
        if self._fitting is not None and (self._fitter.waits or self._fitting.future.done()):
            self._guarded(self._adopt, window, count)
        elif self.model is not None:
            self._guarded(self.model.learn, window, newest)
        if self._fitting is not None:
            self._fitter.late += 1
        if self.method.period is None:
            if self.model is None:
                self._guarded(self._fit_at_once, window)
            return
        if self.method.eager and len(window) < FIRST_FIT:
            self._fit_on_the_spot(window, len(window), count)
        due = self.method.is_due(count, newest.since_drift, newest.since_change, newest.unsettled)
        self._wanted |= due or (self.failure is not None and count % _RETRY == 0)
        if self._wanted and self._fitting is None and len(window) >= FIRST_FIT:
            self._guarded(self._start, self._fitter, window, count)

    def rebuild(self, window: TrainingSet, count: int) -> None:
        """Repeats the fit that would be serving now.

        That fit is done on the spot: it takes less time than starting a worker, and the next result may be hours away.
        """
        if self.method.period is None:
            self._guarded(self._fit_at_once, window)
            return
        first = count - len(window)
        columns = window.since_drift.tolist(), window.since_change.tolist(), window.unsettled.tolist()
        since = enumerate(zip(*columns, strict=True), 1)
        due = [rows for rows, events in since if rows >= FIRST_FIT and self.method.is_due(first + rows, *events)]
        if len(window) > FIRST_FIT:
            rows = max((rows for rows in due if rows < len(window)), default=0)
            if rows < min(self.method.rows, len(window) // 2):
                rows = len(window) - 1  # far fewer results were kept than counted
            self._fit_on_the_spot(window, rows, count)
        elif self.method.eager:
            self._fit_on_the_spot(window, min(len(window), FIRST_FIT - 1), count)
        if len(window) in due:
            self._guarded(self._start, self._fitter, window, count)

    def _fit_on_the_spot(self, window: TrainingSet, rows: int, count: int) -> None:
        """Fits the window's first rows, and learns the others one by one."""
        self._guarded(self._start, InlineFitter(), window[:rows], count - len(window) + rows)
        self._guarded(self._adopt, window, count)

    def _fit_at_once(self, window: TrainingSet) -> None:
        self.model, self.failure = self.method.fit(window, self._keep), None

    def _start(self, fitter: Fitter, window: TrainingSet, count: int) -> None:
        self._wanted = False
        window = window[-self.method.rows :]
        self._fitting = _PendingFit(fitter.submit(fit_and_probe, self.method, window, self._keep), count)

    def _adopt(self, window: TrainingSet, count: int) -> None:
        assert self._fitting is not None
        fit, self._fitting = self._fitting, None
        model, influence = fit.future.result()
        for rows in range(max(1, len(window) - (count - fit.count) + 1), len(window) + 1):
            model.learn(window[:rows], Newest(window[:rows]))
        self.model, self.influence, self.failure = model, influence, None

    def _guarded(self, step: Callable[..., None], *args: object) -> None:
        try:
            step(*args)
        except Exception as error:  # a user's own regressor can raise anything, and the other members must go on
            self.model, self.influence, self.failure = None, None, f"{type(error).__name__}: {error}"
