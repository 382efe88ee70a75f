"""One subspace's model and inputs, by recursive elimination under unshuffled cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.models.arrays import Indices, spread_rows
from tagcast.models.base import Floats
from tagcast.models.partition_models import GaussianProcess, Linear, LocalModel

_FOLDS = 4
_LEAST_TO_BEND = 15  # rows; fewer cannot tell a curve from noise
_FINAL_ROWS = 5  # times the rows of the search: what a curved model learns from once its inputs are chosen
NEGLIGIBLE = 1e-8  # a squared error, as a share of the target's variance


@dataclass(frozen=True, slots=True)
class Choice:
    model: LocalModel
    columns: Indices
    ranking: Indices  # every input that was considered, the last to be eliminated first
    errors: Floats  # squared, for each row, from the fold that did not learn it


def folds(count: int) -> Iterator[tuple[Indices, Indices]]:
    """Rows to learn and rows to test. Each test is one unbroken stretch, since neighbours in time give each other away."""
    rows = np.arange(count)
    for test in np.array_split(rows, min(_FOLDS, count)):
        yield np.delete(rows, test), test


def clearly_lower(errors: Floats, rival: Floats, deviations: float = 1.0, share: float = 0.0) -> bool:
    """Whether squared errors beat a rival's on the same rows by more than chance, and by a share worth having."""
    gains = rival - errors
    return bool(gains.mean() > max(deviations * gains.std() / np.sqrt(len(gains)), share * rival.mean(), NEGLIGIBLE))


def choose(
    models: Sequence[LocalModel], inputs: Floats, target: Floats, search_rows: int, to_beat: float = np.inf
) -> Choice:
    """The best of `models`, which come simplest first. `to_beat` is the error that splitting these rows achieves."""
    count, columns = len(target), np.flatnonzero(np.ptp(inputs, axis=0) > 0)
    if count < 3 or not len(columns):
        nothing = columns[:0]
        return Choice(Linear().fitted(inputs[:, nothing], target), nothing, nothing, (target - target.mean()) ** 2)
    best = eliminate(models[0], inputs, target, columns, search_rows)
    for model in models[1:]:
        if count < _LEAST_TO_BEND or best.errors.mean() < NEGLIGIBLE:
            break
        trial = eliminate(model, inputs, target, columns, search_rows)
        promising = trial.errors.mean() < min(0.97 * best.errors.mean(), 2 * to_beat)
        if clearly_lower(trial.errors, best.errors, share=0.03):
            best = trial
        if isinstance(model, GaussianProcess):
            # It scouts for the slower models: they run only if it finds curvature, and start from its best inputs.
            if not promising:
                break
            columns = trial.ranking[: len(trial.columns) + 2]
    return best


def eliminate(model: LocalModel, inputs: Floats, target: Floats, columns: Indices, search_rows: int) -> Choice:
    """Drops the least important inputs step by step, and keeps the fewest that are not clearly worse than the best.

    Each fold runs its own elimination. Otherwise an input that fits by chance would be judged on the very rows that
    made it look good.
    """
    linear, count = isinstance(model, Linear), len(target)
    most = count if linear else search_rows
    splits = list(folds(count))
    learned = [train[spread_rows(len(train), most)] for train, _ in splits] + [spread_rows(count, most)]
    kept = [columns] * len(learned)  # for each fold, and last for all the rows
    ranking = columns.copy()
    path: list[tuple[LocalModel, list[Indices], Floats]] = []
    for size in _sizes(len(columns), linear):
        kept = [order[:size] for order in kept]
        tables = [(inputs[np.ix_(rows, order)], target[rows]) for rows, order in zip(learned, kept, strict=True)]
        model = model.fitted(*tables[-1], tune=True)
        fits = [*(model.fitted(*table) for table in tables[:-1]), model]
        path.append((model, kept, _test(fits, kept, splits, inputs, target)))
        if path[-1][2].mean() > 2 * min(errors.mean() for *_, errors in path) + NEGLIGIBLE and size < 8:
            break  # an input that matters has gone
        scores = [fit.importance(*table) for fit, table in zip(fits, tables, strict=True)]
        kept = [order[np.argsort(-score, kind="stable")] for order, score in zip(kept, scores, strict=True)]
        ranking[:size] = kept[-1]
    least = min((errors for *_, errors in path), key=np.mean)
    model, kept, errors = next(step for step in reversed(path) if _as_good(step[2], least))
    if count > most:
        learned = [train[spread_rows(len(train), _FINAL_ROWS * most)] for train, _ in splits]
        learned.append(spread_rows(count, _FINAL_ROWS * most))
        fits = [
            model.fitted(inputs[np.ix_(rows, order)], target[rows]) for rows, order in zip(learned, kept, strict=True)
        ]
        model, errors = fits[-1], _test(fits, kept, splits, inputs, target)
    return Choice(model, kept[-1], ranking, errors)


def _as_good(errors: Floats, least: Floats) -> bool:
    """Close enough that the smaller model is preferred. The cap is for a few wild rows, which make any gap unclear."""
    return not clearly_lower(least, errors, 1.0, share=0.01) and not clearly_lower(least, errors, 0.0, share=0.2)


def _test(
    fits: list[LocalModel], kept: list[Indices], splits: list[tuple[Indices, Indices]], inputs: Floats, target: Floats
) -> Floats:
    tests = zip(fits, kept, splits, strict=False)  # the last fit learned every row, and has no test
    values = np.concatenate([fit.predict(inputs[np.ix_(test, order)]) for fit, order, (_, test) in tests])
    return (values - target) ** 2


def _sizes(count: int, linear: bool) -> Iterator[int]:
    """One input at a time near the end, and larger steps before. Only a linear model may keep none."""
    while count >= (0 if linear else 1):
        yield count
        if linear:
            count -= 1 if count <= 12 else count // 5
        else:
            count -= 1 if count <= 6 else count * 2 // 5
