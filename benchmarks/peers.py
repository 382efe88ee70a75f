"""The forecasts that an engineer could build without tagcast. None uses a result before it has arrived."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from river.linear_model import BayesianLinearRegression
from scipy.signal import lfilter
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from tagcast.events import Record

ROW_LAGS = {"now": (0,), "lagged": (0, 2, 4, 8, 12)}
ALPHAS = np.geomspace(0.01, 1e4, 13)


@dataclass(frozen=True)
class Task:
    """A row for each lab sample. Those from `first` on are to be forecast."""

    features: np.ndarray
    labs: np.ndarray
    known: np.ndarray  # how many results had arrived when the sample was taken
    first: int

    @classmethod
    def of(cls, record: Record, lab: str, delay: int, lags: tuple[int, ...], first: int) -> "Task":
        """The features are each input's last good value, so many rows back, and then the last lab."""
        times, labs = samples(record, lab)
        known = np.minimum((times + delay).searchsorted(times, "right"), np.arange(len(times)))
        if known[first] < 2:
            raise SystemExit(f"{lab}: too few results arrive within the first quarter of the record")
        rows = record.rows.searchsorted(times, "right") - 1
        columns = []
        for series in (series for tag, series in record.series.items() if tag != lab):
            good = np.isfinite(series.values)
            for lag in lags if good.any() else ():
                places = series.times[good].searchsorted(record.rows[np.maximum(rows - lag, 0)], "right")
                # Before an input's first value it stands at that value, which tells nothing about the lab.
                columns.append(series.values[good][np.maximum(places - 1, 0)])
        return cls(np.column_stack([*columns, labs[np.maximum(known - 1, 0)]]), labs, known, first)


def samples(record: Record, lab: str) -> tuple[np.ndarray, np.ndarray]:
    series = record.series[lab]
    good = np.isfinite(series.values)
    return series.times[good], series.values[good]


def averaged(task: Task, values: np.ndarray, gain: float) -> np.ndarray:
    """For each sample to forecast, the exponential average of the values that were known by then."""
    averages = values[0] + lfilter([gain], [1, gain - 1], values - values[0])
    return averages[task.known[task.first :] - 1]


def smoothed_labs(task: Task, gain: float) -> np.ndarray:
    return averaged(task, task.labs, gain)


def standardised(regressor: Any) -> Any:
    return TransformedTargetRegressor(make_pipeline(StandardScaler(), regressor), transformer=StandardScaler())


def ridge_with_bias_update(task: Task) -> np.ndarray:
    """The usual commercial soft sensor: one fit, and a bias that takes up 30% of each error."""
    inputs, learned = task.features[:, :-1], task.known[task.first]
    fixed = standardised(RidgeCV(ALPHAS)).fit(inputs[:learned], task.labs[:learned]).predict(inputs)
    return fixed[task.first :] + averaged(task, task.labs - fixed, 0.3)


def moving_window(task: Task, regressor: Any, size: int, refit: int) -> np.ndarray:
    forecasts = []
    for block in np.split(np.arange(task.first, len(task.labs)), range(refit, len(task.labs) - task.first, refit)):
        past = np.arange(task.known[block[0]])[-size:]
        fitted = standardised(regressor).fit(task.features[past], task.labs[past])
        forecasts.append(np.ravel(fitted.predict(task.features[block])))
    return np.concatenate(forecasts)


def moving_pls(task: Task) -> np.ndarray:
    components = min(4, task.features.shape[1], task.known[task.first])
    return moving_window(task, PLSRegression(components), size=200, refit=10)


def river_bayes(task: Task) -> np.ndarray:
    table = np.column_stack([task.features, task.labs])
    scaler = StandardScaler().fit(table[: task.known[task.first]])
    scaled = [(dict(enumerate(row[:-1])), row[-1]) for row in scaler.transform(table).tolist()]
    model, forecasts, learned = BayesianLinearRegression(), [], 0
    for (features, _), known in zip(scaled[task.first :], task.known[task.first :], strict=True):
        for example in scaled[learned:known]:
            model.learn_one(*example)
        learned = known
        forecasts.append(model.predict_one(features))
    return np.array(forecasts) * scaler.scale_[-1] + scaler.mean_[-1]


WITHOUT_INPUTS: dict[str, Callable[[Task], np.ndarray]] = {
    "last lab": partial(smoothed_labs, gain=1.0),
    "smoothed labs": partial(smoothed_labs, gain=0.2),
}
WITH_INPUTS: dict[str, Callable[[Task], np.ndarray]] = {
    "ridge with bias update": ridge_with_bias_update,
    "moving ridge": partial(moving_window, regressor=RidgeCV(ALPHAS), size=500, refit=10),
    "moving PLS": moving_pls,
    "moving SVR": partial(moving_window, regressor=SVR(), size=500, refit=20),
    "extra trees": partial(
        moving_window, regressor=ExtraTreesRegressor(50, min_samples_leaf=3, random_state=0), size=2000, refit=50
    ),
    "river Bayesian": river_bayes,
}


def forecasts_of_peers(record: Record, lab: str, delay: int, first: int) -> dict[str, np.ndarray]:
    tasks = {label: Task.of(record, lab, delay, lags, first) for label, lags in ROW_LAGS.items()}
    found = {name: peer(tasks["now"]) for name, peer in WITHOUT_INPUTS.items()}
    for label, task in tasks.items():
        found |= {f"{name}, {label}": peer(task) for name, peer in WITH_INPUTS.items()}
    return found
