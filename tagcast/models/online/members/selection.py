"""Which inputs a fit uses, how each acts over time, and how much each matters."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.members.ridge import regress
from tagcast.models.online.training.features import FeatureScaler, beside, coarse, flat
from tagcast.models.online.training.history import GREY, TrainingSet
from tagcast.models.process import screening
from tagcast.models.relational import pointwise_degrees

MOST_INPUTS = 28  # of one fit, whose cost would otherwise grow with their cube
_SCREEN_BANDS = (1, 4, 10, 30)  # few and wide, so that the rough fit stays cheap
_HALF_LIFE = 1000  # results; which inputs matter changes slowly
_LEAST_HELD_OUT = 0.1  # of a result's error is taken to be left after the fit, even if it alone set a slope


def choose_inputs(window: TrainingSet, keep: int | None, most: int = MOST_INPUTS) -> FeatureScaler:
    """The `keep` inputs of highest grey relational degree. Of those, the `most` that a rough fit leans on."""
    scaler = most_related(window, keep)
    if len(scaler.inputs) > screening.MOST_INPUTS:
        scaler = scaler.of_inputs(screening.screen(scaler.scaled(window.profiles()), window.targets()).kept)
    if len(scaler.inputs) > most:
        rough = coarse(scaler.scaled(window.profiles()), _SCREEN_BANDS)
        scaler = scaler.of_inputs(strongest(FreeLags(scaler, window, rough).strengths, most))
    return scaler


def most_related(window: TrainingSet, keep: int | None) -> FeatureScaler:
    scaler = FeatureScaler.of(window)
    if keep and len(scaler.inputs) > keep:
        return scaler.of_inputs(strongest(relational_degrees(scaler, window), keep))
    return scaler


def strongest(strengths: Floats, count: int) -> NDArray[np.intp]:
    return np.sort(np.argsort(-strengths, kind="stable")[:count])


def relational_degrees(scaler: FeatureScaler, window: TrainingSet) -> Floats:
    """Each input's degree at the lag where it is highest, so that a dead time does not hide it."""
    scaled = scaler.scaled(window.profiles())
    if not scaled.size:
        return np.zeros(0)
    degrees: Floats = pointwise_degrees(flat(scaled), window.targets()).reshape(scaled.shape[1:]).max(axis=1)
    return degrees


class FreeLags:
    """A regression of the lab's level on every lag of every input, and on its own recent levels.

    `filters` sum each input's profile to the one signal that acts on the lab, and `shares` weigh those signals.
    """

    def __init__(self, scaler: FeatureScaler, window: TrainingSet, scaled: Floats) -> None:
        _, inputs, lags = scaled.shape
        self._scaled, self._target = scaled, scaler.labs(window.targets())
        self._rows = beside(flat(scaled), scaler.labs(window.levels_then[:, :GREY]), np.ones(1))
        self._fit = regress(self._rows, self._target, window.weights(_HALF_LIFE), inputs, lags)
        slopes = self._fit.slopes[: inputs * lags].reshape(inputs, lags)
        self.strengths: Floats = np.vecdot(scaled, slopes).std(axis=0) + 1e-12  # the deviation that each input causes
        self.filters: Floats = slopes / self.strengths[:, None]
        self.shares: Floats = self.strengths / self.strengths.sum()

    def held_out_signals(self) -> Floats:
        """By result and input: the signal, had the filters been fitted without that result.

        The filters have seen each result's noise. A model that learned from their own signals would trust them too far.
        """
        fit, rows = self._fit, self._rows
        leverages = rows @ fit.covariance * rows * fit.precisions[:, None]  # by result and column
        errors = (self._target - rows @ fit.slopes) / np.maximum(1 - leverages.sum(axis=1), _LEAST_HELD_OUT)
        by_input = leverages[:, : self.filters.size].reshape(self._scaled.shape).sum(axis=2)
        return np.asarray(np.vecdot(self._scaled, self.filters) - by_input * errors[:, None] / self.strengths)
