"""One subspace's model and inputs, by recursive elimination under unshuffled cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.models.arrays import FOLDS, Indices, hold_out, spread_rows
from tagcast.models.base import Floats
from tagcast.models.papers.partition.candidates import LocalLinear, LocalModel

_LEAST_TO_BEND = 15  # rows; fewer cannot tell a curve from noise
_FINAL_ROWS = 5  # times the rows of the search: what a curved model learns from once its inputs are chosen
NEGLIGIBLE = 1e-8  # a squared error, as a share of the target's variance
WORTH_HAVING = 0.03  # the share of the squared error that a more complex model must save
_CURVE_DEVIATIONS = 2.0  # by which a curve must beat a line, which is safer beyond the data
_SMALL_GAP, _LARGE_GAP = 0.01, 0.2  # shares of the squared error: never worth an input, and always worth one


@dataclass(frozen=True, slots=True)
class Choice:
    """The model and inputs chosen for one subspace."""

    model: LocalModel
    columns: Indices
    errors: Floats  # squared, for each row, from the fold that did not learn it
    rankings: list[Indices]  # the inputs, longest survivor first, for each fold and last for all the rows

    @property
    def curved(self) -> bool:
        return not isinstance(self.model, LocalLinear)


def folds(count: int) -> Iterator[tuple[Indices, Indices]]:
    """Rows to learn and rows to test, such that each row is tested once."""
    for fold in range(min(FOLDS, count)):
        yield hold_out(count, fold)


def clearly_lower(errors: Floats, others: Floats, deviations: float = 1.0, share: float = 0.0) -> bool:
    """Whether squared errors beat another fit's on the same rows by more than chance, and by a share worth having."""
    gains = others - errors
    return bool(gains.mean() > max(deviations * gains.std() / np.sqrt(len(gains)), share * others.mean(), NEGLIGIBLE))


def choose(models: Sequence[LocalModel], inputs: Floats, target: Floats, search_rows: int) -> Choice:
    """The better of a straight line and the first curved model, which scouts for the slower ones."""
    count, columns = len(target), np.flatnonzero(np.ptp(inputs, axis=0) > 0)
    if count < 3 or not len(columns):
        nothing = columns[:0]
        return Choice(LocalLinear().fitted(inputs[:, nothing], target), nothing, (target - target.mean()) ** 2, [])
    offered = [columns] * (min(FOLDS, count) + 1)
    first = eliminate(models[0], inputs, target, offered, search_rows)
    if first.curved or len(models) == 1 or count < _LEAST_TO_BEND or first.errors.mean() < NEGLIGIBLE:
        return first
    scout = eliminate(models[1], inputs, target, offered, search_rows)
    return (
        scout if clearly_lower(scout.errors, first.errors, deviations=_CURVE_DEVIATIONS, share=WORTH_HAVING) else first
    )


def challenge(best: Choice, models: Sequence[LocalModel], inputs: Floats, target: Floats, search_rows: int) -> Choice:
    """Where the scout found curvature, lets the other curved models try, starting from its best inputs."""
    if best.curved:
        offered = [ranking[: len(best.columns) + 2] for ranking in best.rankings]
        for model in [model for model in models if model.name not in (LocalLinear.name, best.model.name)]:
            trial = eliminate(model, inputs, target, offered, search_rows)
            if clearly_lower(trial.errors, best.errors, share=WORTH_HAVING):
                best = trial
    return best


def eliminate(model: LocalModel, inputs: Floats, target: Floats, offered: list[Indices], search_rows: int) -> Choice:
    """Drops the least important inputs step by step, and keeps the fewest that are not clearly worse than the best.

    Each fold runs its own elimination. Otherwise an input that fits by chance would be judged on the very rows that
    made it look good. So `offered` lists the inputs for each fold, and last for all the rows.
    """
    linear, count = isinstance(model, LocalLinear), len(target)
    most = count if linear else search_rows
    splits = list(folds(count))
    learned = [train[spread_rows(len(train), most)] for train, _ in splits] + [spread_rows(count, most)]
    kept = rankings = offered
    path: list[tuple[LocalModel, list[Indices], Floats]] = []
    for size in _sizes(len(offered[0]), linear):
        kept = [order[:size] for order in kept]
        tables = [(inputs[np.ix_(rows, order)], target[rows]) for rows, order in zip(learned, kept, strict=True)]
        model = model.fitted(*tables[-1], tune=True)
        fits = [*(model.fitted(*table) for table in tables[:-1]), model]
        path.append((model, kept, _test(fits, kept, splits, inputs, target)))
        if path[-1][2].mean() > 2 * min(errors.mean() for *_, errors in path) + NEGLIGIBLE and size < 8:
            break  # an input that matters has gone
        scores = [fit.importance(*table) for fit, table in zip(fits, tables, strict=True)]
        kept = [order[np.argsort(-score, kind="stable")] for order, score in zip(kept, scores, strict=True)]
        rankings = [np.append(order, ranking[size:]) for order, ranking in zip(kept, rankings, strict=True)]
    least = min((errors for *_, errors in path), key=np.mean)
    model, kept, errors = next(step for step in reversed(path) if _as_good(step[2], least))
    if count > most:
        learned = [train[spread_rows(len(train), _FINAL_ROWS * most)] for train, _ in splits]
        learned.append(spread_rows(count, _FINAL_ROWS * most))
        fits = [
            model.fitted(inputs[np.ix_(rows, order)], target[rows]) for rows, order in zip(learned, kept, strict=True)
        ]
        model, errors = fits[-1], _test(fits, kept, splits, inputs, target)
    return Choice(model, kept[-1], errors, rankings)


def _as_good(errors: Floats, least: Floats) -> bool:
    """Close enough that the smaller model is preferred. The cap is for a few wild rows, which make any gap unclear."""
    return not clearly_lower(least, errors, 1.0, _SMALL_GAP) and not clearly_lower(least, errors, 0.0, _LARGE_GAP)


def _test(
    fits: list[LocalModel], kept: list[Indices], splits: list[tuple[Indices, Indices]], inputs: Floats, target: Floats
) -> Floats:
    values = np.empty(len(target))
    for fit, order, (_, test) in zip(fits, kept, splits, strict=False):  # the last fit, on every row, has no test
        values[test] = fit.predict(inputs[np.ix_(test, order)])
    return (values - target) ** 2


def _sizes(count: int, linear: bool) -> Iterator[int]:
    """One input at a time near the end, and larger steps before. Only a linear model may keep none."""
    while count >= (0 if linear else 1):
        yield count
        if linear:
            count -= 1 if count <= 12 else count // 5
        else:
            count -= 1 if count <= 6 else count * 2 // 5
