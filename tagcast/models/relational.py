"""Grey relational analysis: how closely each input's curve follows the lab's."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tagcast.models.arrays import ModelError, Scale, as_series, check_counts
from tagcast.models.base import Floats

Degree = Literal["pointwise", "absolute"]


def degree_from_areas(lab: ArrayLike, other: ArrayLike, between: ArrayLike) -> Floats:
    """The absolute degree from the areas s0, si and si - s0.

    >>> float(degree_from_areas(0.1, 0.735, 0.635).round(4))
    0.7429
    """
    shared = 1 + np.abs(lab) + np.abs(other)
    degree: Floats = shared / (shared + np.abs(between))
    return degree


def absolute_degrees(inputs: ArrayLike, lab: ArrayLike) -> Floats:
    """The paper's degree for each column of `inputs`, from 0.5 to 1.

    It compares only the net areas under two curves: whether they drift alike, not whether they move together.
    """
    table, target = _checked(inputs, lab)
    own, others = _areas(target[:, None]), _areas(table)
    return degree_from_areas(own, others, others - own)


def pointwise_degrees(inputs: ArrayLike, lab: ArrayLike) -> Floats:
    """Deng's degree for each column of `inputs`, from 0 to 1: its mean closeness to the lab, sample by sample.

    Series are standardised, so units do not matter, and an input that moves against the lab counts like one that
    moves with it. An input that never varies gets 0.
    """
    table, target = _checked(inputs, lab)
    scale = Scale.of(table)
    table, target = scale.apply(table), Scale.of(target).apply(target)
    gaps = np.abs(table * np.where(target @ table < 0, -1.0, 1.0) - target[:, None])
    # Deng halves the largest gap of all. One deviation stands in for that, so a spike in one input moves no other.
    degrees: Floats = (1 / (1 + gaps)).mean(axis=0) * (scale.factor > 0)
    return degrees


def rank_inputs(inputs: ArrayLike, lab: ArrayLike, *, drop: int = 0, degree: Degree = "pointwise") -> NDArray[np.intp]:
    """Column numbers, the most related first, less the `drop` weakest. The best one always stays.

    >>> rank_inputs([[5, 9, 1], [5, 7, 3], [5, 8, 4], [5, 2, 2]], [1, 3, 2, 8], drop=1).tolist()
    [1, 2]
    """
    check_counts(0, drop=drop)
    measures = {"pointwise": pointwise_degrees, "absolute": absolute_degrees}
    if degree not in measures:
        raise ModelError(f"degree must be 'pointwise' or 'absolute', not {degree!r}")
    order = np.argsort(-measures[degree](inputs, lab), kind="stable")
    return order[: max(1, len(order) - drop)]


def _areas(table: Floats) -> Floats:
    # A series that starts at zero cannot be divided by its first value; its mean size serves instead.
    unit = np.where(table[0] != 0, table[0], np.abs(table).mean(axis=0))
    image = (table - table[0]) / np.where(unit != 0, unit, 1.0)
    areas: Floats = image[1:-1].sum(axis=0) + image[-1] / 2
    return areas


def _checked(inputs: ArrayLike, lab: ArrayLike) -> tuple[Floats, Floats]:
    table, target = np.asarray(inputs, dtype=np.float64), np.array(as_series(lab, "lab series"))
    if table.ndim != 2 or len(table) != len(target):
        raise ModelError(
            f"the inputs need {len(target)} rows, one per lab result, and a column each, not {table.shape}"
        )
    if not np.isfinite(table).all():
        raise ModelError("the inputs must not have missing or infinite values")
    return table, target
