"""Streaming forms of batch regressors, scikit-learn's and our own, and of river's incremental ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.contract import ScaledModel
from tagcast.models.online.members.selection import FreeLags, choose_inputs, strongest
from tagcast.models.online.training.features import Newest, beside
from tagcast.models.online.training.history import FAST, SLOW, TrainingSet

_MOST_SIGNALS = 10  # inputs that are also given through their dead times
_BIAS_GAIN = 0.05  # the share of each error that the bias takes up; slow, as refits do the rest
_LEVEL_NAMES = ["the last lab", "the lab before it", "the labs' recent level", "the labs' long-run level"]


class _FewFeatures(ScaledModel):
    """Gives a regressor few, standardised features: the strongest inputs now and through their dead times, and labs."""

    def __init__(self, window: TrainingSet, keep: int | None) -> None:
        self.scaler = choose_inputs(window, keep)
        scaled = self.scaler.scaled(window.profiles())
        free = FreeLags(self.scaler, window, scaled)
        self._filters, shares = free.filters, free.shares
        self._delayed = strongest(shares, _MOST_SIGNALS if scaled.shape[2] > 1 else 0)
        self._levels = window.levels[-1].copy()

    def _rows(self, profiles: Floats, levels: Floats) -> Floats:
        scaled = self.scaler.scaled(profiles)
        inputs = beside(scaled[:, :, 0], np.vecdot(scaled, self._filters)[:, self._delayed])
        return beside(inputs, self.scaler.labs(levels[..., : SLOW + 1]))


class RefittedRegressor(_FewFeatures):
    """A scikit-learn regressor. It learns the gap to the lab's recent level. Between fits it carries a bias."""

    def __init__(self, window: TrainingSet, keep: int | None = None, *, regressor: Any) -> None:
        from sklearn.base import clone

        super().__init__(window, keep)
        self._regressor = regressor = clone(regressor)
        unseeded = [
            name for name, seed in regressor.get_params().items() if name.endswith("random_state") and seed is None
        ]
        regressor.set_params(**dict.fromkeys(unseeded, 0))
        gaps = (window.targets() - window.levels_then[:, FAST]) / self.scaler.lab_unit
        regressor.fit(self._rows(window.profiles(), window.levels_then), gaps)
        self._bias = 0.0

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        error = self.scaler.labs(window.values[-1]) - self._raw(newest.profiles, window.levels_then[-1])[0]
        if not np.isfinite(error):
            raise FloatingPointError("the regressor gives no finite forecast")
        self._bias += _BIAS_GAIN * window.trust[-1] * (error - self._bias)
        self._levels = window.levels[-1].copy()

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        return self.scaler.undo(self._raw(profiles, self._levels) + self._bias)

    @property
    def bias(self) -> float:
        return self._bias * self.scaler.lab_unit

    def _raw(self, profiles: Floats, levels: Floats) -> Floats:
        return self._predict(self._rows(profiles, levels)) + self.scaler.labs(float(levels[FAST]))

    def _predict(self, rows: Floats) -> Floats:
        return np.ravel(self._regressor.predict(rows))


class _PaperRegressor(RefittedRegressor):
    """One of the papers' regressors. They skip scikit-learn's validation, which takes most of a tick."""

    def _predict(self, rows: Floats) -> Floats:
        values: Floats = self._regressor.predict_array(rows)
        return values


class _Partition(_PaperRegressor):
    """`partition`, which can describe its regimes in the plant's units."""

    def rules(self, names: Sequence[str], to_lab: Callable[[Floats], Floats]) -> list[str]:
        from tagcast.models.papers.partition.tree import describe_subspace

        features = [names[index] for index in self.scaler.inputs]
        features += [f"{features[place]} after its dead time" for place in self._delayed] + _LEVEL_NAMES
        rules = []
        for subspace in self._regressor.subspaces_:
            limits = {column: self._unscaled(column, ends, to_lab) for column, ends in subspace.limits.items()}
            error = np.ptp(to_lab(self.scaler.undo(np.array([-0.5, 0.5]) * subspace.error)))
            rules.append(describe_subspace(replace(subspace, limits=limits, error=float(error)), features))
        return rules

    def _unscaled(
        self, column: int, ends: tuple[float, float], to_lab: Callable[[Floats], Floats]
    ) -> tuple[float, float]:
        """A feature's limits in the plant's units. A delayed input's are the steady values that would give them."""
        places = [*range(len(self.scaler.inputs)), *self._delayed]
        if column >= len(places):
            values = np.where(np.isfinite(ends), to_lab(self.scaler.undo(np.array(ends))), ends)
        else:
            place = places[column]
            weight = self._filters[place].sum() if column >= len(self.scaler.inputs) else 1.0
            values = self.scaler.centre[place, 0] + np.array(ends) / (weight * self.scaler.factor[place, 0])
        return float(f"{values.min():.4g}"), float(f"{values.max():.4g}")


class IncrementalRegressor(_FewFeatures):
    """A river regressor. It learns every result, and at a fit starts afresh on the window, with new scales."""

    def __init__(self, window: TrainingSet, keep: int | None = None, *, regressor: Any) -> None:
        super().__init__(window, keep)
        self._regressor = regressor.clone({"seed": 0} if getattr(regressor, "seed", 0) is None else None)
        self._teach(window, window.targets())

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        self._teach(window[-1:], window.values[-1:])
        self._levels = window.levels[-1].copy()
        if not np.isfinite(self.predict(window.times[-1:], newest.profiles)[0]):
            raise FloatingPointError("the regressor gives no finite forecast")

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        rows = self._rows(profiles, self._levels).tolist()
        return self.scaler.undo(np.array([self._regressor.predict_one(dict(enumerate(row))) for row in rows], float))

    def _teach(self, window: TrainingSet, values: Floats) -> None:
        rows = self._rows(window.profiles(), window.levels_then).tolist()
        for row, value in zip(rows, self.scaler.labs(values).tolist(), strict=True):
            self._regressor.learn_one(dict(enumerate(row)), value)


def afsa_bp(window: TrainingSet, keep: int | None) -> RefittedRegressor:
    from tagcast.models.papers.afsa_bp import AFSABPRegressor

    return _PaperRegressor(window, keep, regressor=AFSABPRegressor())


def partition(window: TrainingSet, keep: int | None) -> RefittedRegressor:
    from tagcast.models.papers.partition.tree import PartitionRegressor

    return _Partition(window, keep, regressor=PartitionRegressor())
