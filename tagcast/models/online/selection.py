"""Which inputs a fit uses, how each acts over time, and how much each matters."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.evidence import Posterior, regress
from tagcast.models.online.features import Frame, beside, coarse, flat
from tagcast.models.online.history import GREY, Window
from tagcast.models.relational import pointwise_degrees

MOST_INPUTS = 28  # of one fit, whose cost would otherwise grow with their cube
_MOST_SCREENED = 150
_SCREEN_BANDS = (1, 4, 10, 30)


def choose_inputs(window: Window, keep: int | None) -> Frame:
    """The `keep` inputs of highest grey relational degree. If many are left, those that a rough fit uses most."""
    frame = Frame.of(window)
    keep = min(keep or _MOST_SCREENED, _MOST_SCREENED)
    if len(frame.inputs) > keep:
        frame = Frame.of(window, frame.inputs[strongest(relational_degrees(frame, window), keep)])
    if len(frame.inputs) > MOST_INPUTS:
        rough = coarse(frame.scaled(window.profiles), _SCREEN_BANDS)
        frame = Frame.of(window, frame.inputs[strongest(effects(rough, response(frame, window, rough)), MOST_INPUTS)])
    return frame


def strongest(strengths: Floats, count: int) -> NDArray[np.intp]:
    return np.sort(np.argsort(-strengths, kind="stable")[:count])


def relational_degrees(frame: Frame, window: Window) -> Floats:
    """Each input's degree at the lag where it is highest, so that a dead time does not hide it."""
    scaled = frame.scaled(window.profiles)
    if not scaled.size:
        return np.zeros(0)
    degrees: Floats = pointwise_degrees(flat(scaled), window.targets()).reshape(scaled.shape[1:]).max(axis=1)
    return degrees


def regress_level(frame: Frame, window: Window, scaled: Floats) -> Posterior:
    """The lab's level on the profiles and its own recent levels."""
    levels = beside(frame.labs(window.levels_then[:, :GREY]), np.ones(1))
    weights = window.weights(half_life=1000)
    return regress(beside(flat(scaled), levels), frame.labs(window.targets()), weights, *scaled.shape[1:])


def response(frame: Frame, window: Window, scaled: Floats) -> Floats:
    """The lab's slope on each input at each lag."""
    _, inputs, lags = scaled.shape
    return regress_level(frame, window, scaled).slopes[: inputs * lags].reshape(inputs, lags)


def effects(scaled: Floats, slopes: Floats) -> Floats:
    """The deviation that each input causes in the lab."""
    deviations: Floats = np.vecdot(scaled, slopes).std(axis=0)
    return deviations


def dead_time_filters(frame: Frame, window: Window, scaled: Floats) -> tuple[Floats, Floats]:
    """Weights that sum each input's profile to the one signal that acts on the lab, and that signal's share."""
    slopes = response(frame, window, scaled)
    strengths = effects(scaled, slopes) + 1e-12
    return slopes / strengths[:, None], strengths / strengths.sum()
