"""The process model as a streaming method."""

import copy
import hashlib
import pickle
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import PROCESS_ROWS
from tagcast.models.arrays import Indices
from tagcast.models.base import Floats
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.members.selection import most_related
from tagcast.models.online.training.features import Newest
from tagcast.models.online.training.history import TrainingSet
from tagcast.models.process import ProcessModel, Results, Setup, fit_model

_FITS_KEPT = 4
_latest_fits: dict[bytes, ProcessModel] = {}  # by the digest of what each was fitted to


def results_of(window: TrainingSet, rows: int = PROCESS_ROWS) -> Results:
    """The last ones, as reported but for wild values: pulling each towards its forecast would flatten a curve."""
    window = window[-rows:]
    usable = ~window.left_out[-1] & ~window.lost.all(axis=0)
    low, high = window.values.min(), window.values.max()
    values = window.reported.clip(low - (high - low) / 2, high + (high - low) / 2)
    return Results(window.times, window.profiles(), values, window.trust, usable)


def process_model_of(window: TrainingSet, keep: int | None, setup: Setup) -> ProcessModel:
    """A model of the caller's own, fitted to the window.

    Members that are fitted at one result all ask for the same model. Fitting it once saves a twentieth of a replay,
    and far more under `known`.
    """
    window = window[-PROCESS_ROWS:]
    rows = window.times, window.present, window.departures, window.values, window.reported, window.trust, window.lost
    digest = hashlib.sha256(pickle.dumps((setup, keep, window.left_out[-1])))
    for array in rows:
        digest.update(np.ascontiguousarray(array).data)
    model = _latest_fits.get(digest.digest()) or _fit(window, keep, setup)
    if len(_latest_fits) >= _FITS_KEPT:
        _latest_fits.clear()
    _latest_fits[digest.digest()] = model
    return copy.deepcopy(model)


def _fit(window: TrainingSet, keep: int | None, setup: Setup) -> ProcessModel:
    results = results_of(window)
    if keep:
        kept = np.isin(np.arange(len(results.usable)), [*most_related(window, keep).inputs, *setup.known])
        results = replace(results, usable=results.usable & kept)
    return fit_model(results, setup)


class ProcessMember(OnlineModel):
    """Forecasts with the process model."""

    def __init__(self, window: TrainingSet, keep: int | None = None, *, setup: Setup) -> None:
        self.model = process_model_of(window, keep, setup)

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        self.model.learn(newest.time, newest.profiles[0], float(window.reported[-1]), newest.trust)

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        return self.model.predict(times, profiles)

    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        if self.model.integrating:  # an input's part then grows with the time since the last sample
            return super().split(times, before, after)
        return self.model.parts(after) - self.model.parts(before)

    @property
    def inputs(self) -> Indices:
        return self.model.inputs

    @property
    def bias(self) -> float:
        return self.model.bias
