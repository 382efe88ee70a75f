"""Filters over a run of lab results. Tables have a row per result, oldest first."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from tagcast.models.base import Floats

Mask = NDArray[np.bool_]

WANDERS = (0.3, 0.05, 0.15, 0.5, 0.75, 1.0)  # the share of a surprise that stays in the bias; the likeliest first
# The bias is a blend of a quick and a slow average, so that no offset lasts: the quick one's rate, and its share.
BLENDS = np.array(list(product((0.2, 0.35, 0.5, 0.7, 0.9), (0.4, 0.7, 1.0))))
_SLOW_RATE = 0.08
_START_FADED = 200  # rows after which nothing is left of a filter's start, even at the least wander
_WILD = 4  # standard deviations from the results before


def surprises(table: Floats, wander: float) -> Floats:
    """Each column less its own running average, with the unknown start of that average taken out."""
    table = fading_sums(np.diff(table, axis=0, prepend=0), wander)
    start = (1 - wander) ** np.arange(min(len(table), _START_FADED))
    table[: len(start)] -= np.outer(start, start @ table[: len(start)] / (start @ start))
    return table


def biases(residuals: Floats, blends: Floats) -> Floats:
    """By blend, the bias after each residual."""
    both = np.column_stack([residuals, np.ones(len(residuals))])
    means = {rate: np.divide(*fading_sums(both, rate).T) for rate in {_SLOW_RATE, *blends[:, 0]}}
    return np.array([share * means[rate] + (1 - share) * means[_SLOW_RATE] for rate, share in blends])


def fading_sums(table: Floats, rate: float) -> Floats:
    """Running sums that lose `rate` at each row. scipy.signal's filter would add a second to every start."""
    band = np.array([[1.0], [rate - 1]]).repeat(len(table), axis=1)
    sums: Floats = lapack.dtbtrs(band, table, uplo="L", diag="U")[0]
    return sums


def since_last_shift(residuals: Floats, spread: float) -> Floats:
    """The residuals at their present level. One wild result counts for little; two that agree start a new level."""
    padded = np.concatenate([np.full(3, np.median(residuals[:3])), residuals])
    before = np.sort([padded[:-3], padded[1:-2], padded[2:-1]], axis=0)[1]
    tamed: Floats = residuals.clip(before - _WILD * spread, before + _WILD * spread)
    sides = np.sign(residuals - tamed)
    shifts = np.flatnonzero(sides[1:] * sides[:-1] > 0)
    if not len(shifts):
        return tamed
    # The first of the two may have been sampled half way through the change.
    return np.concatenate([residuals[shifts[-1] + 1 : shifts[-1] + 2], tamed[shifts[-1] + 2 :]])


def spliced(table: Floats, kept: Mask) -> Floats:
    """The table without the steps between rows that are not `kept`, as if a jump had never been."""
    if kept.all():
        return table
    steps = np.diff(table, axis=0) * kept.reshape(kept.shape + (1,) * (table.ndim - kept.ndim))
    return np.concatenate([table[:1], table[:1] + steps.cumsum(axis=0)])


def robust_spread(errors: Floats) -> float:
    """A standard deviation that outliers do not sway: 85% of normal errors lie within 1.44 of them."""
    return float(np.quantile(abs(errors), 0.85)) / 1.44


def filled(table: Floats, first: Floats) -> Floats:
    """A gap takes the value from the row before."""
    if (known := np.isfinite(table)).all():
        return table
    rows = np.arange(1, len(table) + 1).reshape(-1, *[1] * (table.ndim - 1))
    return np.take_along_axis(np.concatenate([first[None], table]), np.maximum.accumulate(known * rows), axis=0)
