"""Where to divide a subspace: the variable and point at which the target's relation to the inputs changes most."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tagcast.models.arrays import Indices, Scale, spread_rows
from tagcast.models.base import Floats
from tagcast.models.papers.partition.candidates import LocalLinear
from tagcast.models.papers.partition.selection import clearly_lower, folds

_SCREEN_ROWS = 2000  # enough to shortlist the variables
_SCREEN_CUTS = 12  # tried for each variable, while shortlisting
_FINALISTS = 3  # variables whose split point is searched exactly
_ROWS_PER_CURVE = 50  # so that the bumps do not fit noise
_ROWS_PER_SLOPE = 15  # the same for the slopes
_WORTH_SEARCHING = 0.02  # the share of the squared error that a trial split must save
_MOST_LEVELS = 6  # a variable with more is taken as continuous
_ZOOM_CUTS = 12  # tried at each step of the exact search
_MOST_SLOPES = 10  # that may differ between the two sides, during the search


@dataclass(frozen=True, slots=True)
class Terms:
    """What is fitted to each side of a trial split."""

    slopes: Indices  # the inputs whose effect seems to change there
    curved: Indices  # those that also get three bumps, so that a mere curve does not pass for a change of regime
    scale: Scale

    def __call__(self, inputs: Floats) -> Floats:
        bumps = np.exp(-((self.scale.apply(inputs[:, self.curved])[:, :, None] - [-1.0, 0.0, 1.0]) ** 2) / 1.5)
        return np.hstack([inputs[:, self.slopes], bumps.reshape(len(inputs), -1)])


@dataclass(frozen=True, slots=True)
class Split:
    """A cut of one variable, and the squared error that it leaves."""

    column: int
    point: float
    terms: Terms
    error: float


def find_split(inputs: Floats, target: Floats, min_rows: int) -> Split | None:
    """The best split, if it lowers the cross-validated error.

    Each fold repeats the whole search: among thousands of candidates one always fits by chance.
    """
    if len(target) < 2 * min_rows:
        return None
    line = LocalLinear().fitted(inputs, target, tune=True)
    whole, divided = np.empty(len(target)), np.empty(len(target))
    for train, test in folds(len(target)):
        known, unseen, fit = inputs[train], inputs[test], line.fitted(inputs[train], target[train])
        left_over, misses = target[train] - fit.predict(known), target[test] - fit.predict(unseen)
        whole[test] = divided[test] = misses
        if split := _search(known, left_over, max(2, min_rows * 3 // 4)):
            low, test_low = known[:, split.column] <= split.point, unseen[:, split.column] <= split.point
            known, unseen = split.terms(known), split.terms(unseen)
            # The undivided side gets the same second fit, so that only the split can make a difference.
            whole[test] -= LocalLinear().fitted(known, left_over, tune=True).predict(unseen)
            for side, test_side in ((low, test_low), (~low, ~test_low)):
                local = LocalLinear().fitted(known[side], left_over[side], tune=True)
                divided[test[test_side]] -= local.predict(unseen[test_side])
    if not clearly_lower(divided**2, whole**2, share=_WORTH_SEARCHING):
        return None
    return _search(inputs, target - line.predict(inputs), min_rows)


def _search(inputs: Floats, misses: Floats, min_rows: int) -> Split | None:
    """The split at which a small fit to each side best explains what a single fit missed."""
    if len(misses) < 2 * min_rows:
        return None
    rows = spread_rows(len(misses), max(_SCREEN_ROWS, 2 * min_rows))
    statistics = _instability(inputs[rows], misses[rows], min_rows)
    strength = np.sort(statistics, axis=2)[:, :, -3:].sum(axis=2)
    most = int(np.clip(len(misses) // _ROWS_PER_SLOPE, 1, _MOST_SLOPES))
    splits = []
    finalists = np.argsort(-strength.max(axis=1), kind="stable")[:_FINALISTS]
    # A variable of a few levels, such as a steel grade, has regimes and no curve.
    continuous = [len(np.unique(inputs[rows, column])) > _MOST_LEVELS for column in finalists]
    curved = finalists[continuous][: len(misses) // _ROWS_PER_CURVE]
    for column in finalists:
        changing = np.argsort(-statistics[column, :, 1:].max(axis=0), kind="stable")[:most]
        terms = Terms(np.union1d(changing, [column]), curved, Scale.of(inputs[:, curved]))
        if split := _best_point(inputs, misses, int(column), terms, min_rows):
            splits.append(split)
    return min(splits, key=lambda split: split.error, default=None)


def _instability(inputs: Floats, misses: Floats, min_rows: int) -> Floats:
    """For each variable, trial cut and coefficient, the squared score statistic for a change in that coefficient.

    Fitting both sides of every cut would cost the cube of the number of inputs each time. This is one product.
    """
    count, width = inputs.shape
    scores = np.column_stack([np.ones(count), inputs - inputs.mean(axis=0)]) * misses[:, None]
    scores -= scores.mean(axis=0)
    scores /= np.sqrt((scores**2).sum(axis=0)) + 1e-30
    ranks = np.linspace(min_rows - 1, count - min_rows - 1, _SCREEN_CUTS).astype(int)
    cuts = np.sort(inputs, axis=0)[ranks].T
    below = (np.ascontiguousarray(inputs.T)[:, None, :] <= cuts[:, :, None]).reshape(-1, count).astype(np.float32)
    sizes = below.sum(axis=1, dtype=np.float64)
    allowed = (sizes >= min_rows) & (sizes <= count - min_rows)
    weights = allowed * count**2 / np.maximum(sizes * (count - sizes), 1)
    statistics: Floats = (below @ scores.astype(np.float32)) ** 2 * weights[:, None]
    return statistics.reshape(width, _SCREEN_CUTS, width + 1)


def _best_point(inputs: Floats, misses: Floats, column: int, terms: Terms, min_rows: int) -> Split | None:
    """Zooms in from a coarse grid of cuts to the exact gap between two rows."""
    order = np.argsort(inputs[:, column], kind="stable")
    values, count = inputs[order, column], len(order)
    table = np.column_stack([np.ones(count), terms(inputs)[order], misses[order]])
    gaps = np.flatnonzero(np.diff(values) > 0) + 1
    gaps = gaps[(gaps >= min_rows) & (gaps <= count - min_rows)]
    if not len(gaps):
        return None
    while True:
        tried = np.linspace(0, len(gaps) - 1, min(len(gaps), _ZOOM_CUTS)).round().astype(int)
        sums = np.cumsum([table[a:b].T @ table[a:b] for a, b in pairwise([0, *gaps[tried], count])], axis=0)
        errors = _squared_errors(sums[:-1]) + _squared_errors(sums[-1] - sums[:-1])
        best = int(errors.argmin())
        if len(tried) == len(gaps):
            return Split(column, float(values[gaps[best] - 1 : gaps[best] + 1].mean()), terms, float(errors[best]))
        gaps = gaps[tried[max(best - 1, 0)] : tried[min(best + 1, len(tried) - 1)] + 1]


def _squared_errors(sums: Floats) -> Floats:
    """What least squares leaves of the last column, from a stack of cross-product matrices."""
    moments = sums[:, :-1, -1:]
    coefficients = np.linalg.solve(sums[:, :-1, :-1] + 1e-4 * np.eye(moments.shape[1]), moments)
    errors: Floats = sums[:, -1, -1] - (coefficients * moments).sum(axis=(1, 2))
    return errors
