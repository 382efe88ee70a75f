"""The regression's columns: for each input a gain, two corrections of its shape, and two bends."""

from dataclasses import dataclass

import numpy as np

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats

GAIN, SQUARE, SATURATION = 0, 3, 4  # among a term's columns. Those between correct its shape
CURVE = [GAIN, SQUARE, SATURATION]  # the columns that a steady input has
LINEAR, WIDTH = 3, 5


@dataclass(frozen=True, slots=True)
class Terms:
    """The inputs that are in the regression, a row each. Everything is on the standardised scales."""

    places: Indices  # among the scales' inputs
    filters: Floats  # LINEAR weightings of a profile. The first is the shape, and the others sum to zero
    curved: Floats  # two rows: the range beyond which a curve goes straight on
    means: Floats  # the prior of each column's coefficient
    variances: Floats

    def columns(self, scaled: Floats) -> Floats:
        """By profile, term and column."""
        filtered = (scaled[:, self.places].swapaxes(0, 1) @ self.filters.mT).swapaxes(0, 1)
        return np.concatenate([filtered, bends(filtered[:, :, GAIN], self.curved)], axis=2)

    def steady_columns(self, values: Floats) -> Floats:
        """The same for inputs that have long been at these values, one for each term."""
        return np.concatenate([values[:, :, None] * np.eye(1, LINEAR), bends(values, self.curved)], axis=2)

    def slope_columns(self, values: Floats) -> Floats:
        """The slopes of `steady_columns`."""
        inside = values.clip(*self.curved)
        columns = np.zeros((*values.shape, WIDTH))
        columns[..., GAIN], columns[..., SQUARE], columns[..., SATURATION] = 1, 2 * inside, -(np.tanh(inside / 2) ** 2)
        return columns


def bends(values: Floats, curved: Floats) -> Floats:
    """A bowl and a saturation, along a new last axis. Neither has a value or a slope at 0, the usual point.

    >>> bends(np.array([0.0, 1.0, 3.0]), curved=np.array([-2.0, 2.0]))[:, 0]
    array([0., 1., 8.])
    """
    inside = values.clip(*curved)
    beyond, level = values - inside, np.tanh(inside / 2)
    return np.stack([inside * (values + beyond), 2 * level - inside - level**2 * beyond], axis=-1)


def bend_curvatures(values: Floats, curved: Floats) -> Floats:
    """The second derivatives of `bends`."""
    level = np.tanh(values / 2)
    inside = values == values.clip(*curved)
    return np.stack([2.0 * inside, level * (level**2 - 1) * inside], axis=-1)
