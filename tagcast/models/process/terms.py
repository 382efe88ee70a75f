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
        """By profile, term and column. The profiles are of all the scales' inputs."""
        return self.own_columns(scaled[:, self.places])

    def own_columns(self, scaled: Floats) -> Floats:
        """The same, from profiles of the terms' inputs alone."""
        columns = np.empty((len(self.places), WIDTH, len(scaled)))
        columns[:, :LINEAR] = self.filters @ scaled.transpose(1, 2, 0)
        columns[:, SQUARE], columns[:, SATURATION] = _bowl_and_saturation(columns[:, GAIN], *self.curved[:, :, None])
        return columns.transpose(2, 0, 1)

    def steady_columns(self, values: Floats) -> Floats:
        """The same for inputs that have long been at these values, one for each term."""
        columns = np.zeros((*values.shape, WIDTH))
        columns[..., GAIN] = values
        columns[..., SQUARE], columns[..., SATURATION] = _bowl_and_saturation(values, *self.curved)
        return columns

    def steady_effects(self, values: Floats, coefficients: Floats) -> Floats:
        """What each term adds at these values: `steady_columns` times the coefficients, without building them."""
        bowl, saturation = _bowl_and_saturation(values, *self.curved)
        gains, squares, saturations = coefficients[:, CURVE].T
        return np.asarray(values * gains + bowl * squares + saturation * saturations)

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
    return np.stack(_bowl_and_saturation(values, *curved), axis=-1)


def _bowl_and_saturation(values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    inside = values.clip(low, high)
    beyond, level = values - inside, np.tanh(inside / 2)
    return inside * (values + beyond), level * (2 - level * beyond) - inside


def bend_curvatures(values: Floats, curved: Floats) -> Floats:
    """The second derivatives of `bends`."""
    level = np.tanh(values / 2)
    inside = values == values.clip(*curved)
    return np.stack([2.0 * inside, level * (level**2 - 1) * inside], axis=-1)
