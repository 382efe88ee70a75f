"""Which inputs a fit uses, how each acts over time, and how much each matters."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.members.ridge import Posterior, regress
from tagcast.models.online.training.features import FeatureScaler, beside, coarse, flat
from tagcast.models.online.training.history import GREY, TrainingSet
from tagcast.models.process import screening
from tagcast.models.relational import pointwise_degrees

MOST_INPUTS = 28  # of one fit, whose cost would otherwise grow with their cube
_SCREEN_BANDS = (1, 4, 10, 30)  # few and wide, so that the rough fit stays cheap
_HALF_LIFE = 1000  # results; which inputs matter changes slowly


def choose_inputs(window: TrainingSet, keep: int | None, most: int = MOST_INPUTS) -> FeatureScaler:
    """The `keep` inputs of highest grey relational degree. Of those, the `most` that a rough fit leans on."""
    scaler = most_related(window, keep)
    if len(scaler.inputs) > screening.MOST_INPUTS:
        scaler = scaler.of_inputs(screening.screen(scaler.scaled(window.profiles()), window.targets()).kept)
    if len(scaler.inputs) > most:
        rough = coarse(scaler.scaled(window.profiles()), _SCREEN_BANDS)
        scaler = scaler.of_inputs(strongest(effects(rough, response(scaler, window, rough)), most))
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


def regress_level(scaler: FeatureScaler, window: TrainingSet, scaled: Floats) -> Posterior:
    """The lab's level on the profiles and its own recent levels."""
    levels = beside(scaler.labs(window.levels_then[:, :GREY]), np.ones(1))
    weights = window.weights(_HALF_LIFE)
    return regress(beside(flat(scaled), levels), scaler.labs(window.targets()), weights, *scaled.shape[1:])


def response(scaler: FeatureScaler, window: TrainingSet, scaled: Floats) -> Floats:
    """The lab's slope on each input at each lag."""
    _, inputs, lags = scaled.shape
    return regress_level(scaler, window, scaled).slopes[: inputs * lags].reshape(inputs, lags)


def effects(scaled: Floats, slopes: Floats) -> Floats:
    """The deviation that each input causes in the lab."""
    deviations: Floats = np.vecdot(scaled, slopes).std(axis=0)
    return deviations


def dead_time_filters(scaler: FeatureScaler, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
    """Weights that sum each input's profile to the one signal that acts on the lab, and that signal's share."""
    slopes = response(scaler, window, scaled)
    strengths = effects(scaled, slopes) + 1e-12
    return slopes / strengths[:, None], strengths / strengths.sum()
