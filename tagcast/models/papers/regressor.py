"""What the three scikit-learn regressors share: validation, scaling, and a quick way to predict."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from tagcast.models.arrays import Scale
from tagcast.models.base import Floats

_BLOCK = 512  # rows predicted at once, so that a year of ticks needs no more memory than a day
_thread_pools = cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds


class ScaledRegressor(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A regressor whose method sees only standardised inputs and a standardised target."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Rows should be in time order: validation inside a fit never shuffles them."""
        inputs, target = validate_data(self, X, y, dtype=np.float64, order="C", y_numeric=True)
        target = target.astype(np.float64)
        self.input_scale_, self.target_scale_ = Scale.of(inputs), Scale.of(target)
        with _thread_pools().limit(limits=1):  # on matrices this small, threads only wait for each other
            self._fit(self.input_scale_.apply(inputs), self.target_scale_.apply(target))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.predict_array(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_array(self, X: Floats) -> Floats:
        """`predict` without validation, for a finite 2-D array. A row's result does not depend on the other rows."""
        if len(X) > _BLOCK:
            return np.concatenate([self.predict_array(X[at : at + _BLOCK]) for at in range(0, len(X), _BLOCK)])
        return self.target_scale_.undo(self._predict(self.input_scale_.apply(X)))

    @abstractmethod
    def _fit(self, inputs: Floats, target: Floats) -> None: ...

    @abstractmethod
    def _predict(self, inputs: Floats) -> Floats: ...
