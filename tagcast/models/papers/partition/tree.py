"""Recursive partition: regimes found by cross-validated error, each with its own model and inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tagcast.models.arrays import ModelError, check_counts
from tagcast.models.base import Floats
from tagcast.models.papers.partition.candidates import MODELS, LocalModel
from tagcast.models.papers.partition.selection import WORTH_HAVING, Choice, challenge, choose, clearly_lower
from tagcast.models.papers.partition.split import find_split
from tagcast.models.papers.regressor import ScaledRegressor

Limits = dict[int, tuple[float, float]]
_CLOSE = 1e-4  # of the target's variance. Without noise, pieces of a curve always fit a little better than the whole.
_SPLIT_DEVIATIONS = 1.5  # by which a split must win, as it was picked for its fit


@dataclass(frozen=True, slots=True)
class Subspace:
    """A regime, in the data's own units."""

    limits: Limits  # by column: above the first, and up to the second
    model: str
    inputs: tuple[int, ...]
    rows: int
    error: float  # root mean square, cross-validated


@dataclass(frozen=True, slots=True)
class _Branch:
    column: int
    point: float
    low: "_Branch | Choice"
    high: "_Branch | Choice"
    errors: Floats
    curved: bool


class PartitionRegressor(ScaledRegressor):
    """Divides the rows by one variable at a time, and keeps a split only if it beats the best undivided model.

    models: those a subspace may choose from. `("linear",)` is several times quicker than all four.
    max_depth: the most splits on the way to a subspace.
    min_rows: the fewest rows in a subspace.
    search_rows: the most rows on which a curved model's inputs are chosen. It then learns from five times as many.

    A fit sets `subspaces_` and `cv_error_`.

    >>> x = np.random.default_rng(1).integers(0, 10, (300, 3))
    >>> oxygen = np.where(x[:, 0] < 5, 3 * x[:, 1], 40 - 2 * x[:, 2]) + np.resize([0.5, -0.5], 300)
    >>> print(PartitionRegressor().fit(x, oxygen).rules(["scrap", "carbon", "silicon"]))
    if scrap <= 4.5: linear on carbon (165 rows, error 0.5)
    if scrap > 4.5: linear on silicon (135 rows, error 0.5)
    """

    def __init__(
        self,
        *,
        models: Sequence[str] = ("linear", "gp", "svm", "trees"),
        max_depth: int = 3,
        min_rows: int = 20,
        search_rows: int = 160,
        random_state: int | None = 0,
    ) -> None:
        self.models = models
        self.max_depth = max_depth
        self.min_rows = min_rows
        self.search_rows = search_rows
        self.random_state = random_state

    def rules(self, names: Sequence[str] | None = None) -> str:
        """A line per subspace. Inputs take the given names, or else those of the fitted data frame."""
        check_is_fitted(self)
        if names is None:
            names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])
        if len(names) != self.n_features_in_:
            raise ModelError(f"there are {self.n_features_in_} inputs but {len(names)} names")
        return "\n".join(describe_subspace(subspace, list(names)) for subspace in self.subspaces_)

    def _fit(self, inputs: Floats, target: Floats) -> None:
        check_counts(0, max_depth=self.max_depth)
        check_counts(3, min_rows=self.min_rows, search_rows=self.search_rows)
        if not self.models or not set(self.models) <= set(MODELS):
            raise ModelError(f"models must be a list drawn from {', '.join(MODELS)}, not {self.models!r}")
        models = [kind(self.random_state) for name, kind in MODELS.items() if name in self.models]
        whole = choose(models, inputs, target, self.search_rows)
        self.tree_ = self._grow(models, inputs, target, whole, self.max_depth)
        self.subspaces_ = list(self._subspaces(self.tree_, {}))
        self.cv_error_ = self._error(self.tree_)
        # A straight line is followed for as far again as the data reach, and no further.
        span = np.ptp(inputs, axis=0)
        self.reach_ = inputs.min(axis=0) - span, inputs.max(axis=0) + span

    def _predict(self, inputs: Floats) -> Floats:
        return _route(self.tree_, inputs.clip(self.reach_[0], self.reach_[1]))

    def _grow(
        self, models: list[LocalModel], inputs: Floats, target: Floats, whole: Choice, depth: int
    ) -> _Branch | Choice:
        """`whole` is the model of these rows undivided."""
        close = whole.curved and whole.errors.mean() < _CLOSE
        branch = self._divide(models, inputs, target, whole, depth) if depth and not close else None
        if branch is not None:
            if clearly_lower(branch.errors, whole.errors, deviations=_SPLIT_DEVIATIONS, share=WORTH_HAVING):
                return branch
            # Straight lines that do as well as a curve are easier to read, and safer beyond the data.
            if whole.curved and not branch.curved and branch.errors.mean() <= whole.errors.mean():
                return branch
        return challenge(whole, models, inputs, target, self.search_rows)

    def _divide(
        self, models: list[LocalModel], inputs: Floats, target: Floats, whole: Choice, depth: int
    ) -> _Branch | None:
        split = find_split(inputs, target, self.min_rows)
        if split is None:
            return None
        below = inputs[:, split.column] <= split.point
        sides = [(inputs[side], target[side]) for side in (below, ~below)]
        halves = [choose(models, *side, self.search_rows) for side in sides]
        if all(half.curved for half in halves) and sum(half.errors.sum() for half in halves) > whole.errors.sum():
            return None  # one smooth surface: cutting it further would only cost time
        low, high = (self._grow(models, *side, half, depth - 1) for side, half in zip(sides, halves, strict=True))
        errors = np.empty(len(target))
        errors[below], errors[~below] = low.errors, high.errors
        return _Branch(split.column, split.point, low, high, errors, low.curved or high.curved)

    def _subspaces(self, node: _Branch | Choice, limits: Limits) -> Iterator[Subspace]:
        if isinstance(node, Choice):
            inputs = tuple(sorted(node.columns.tolist()))
            yield Subspace(limits, node.model.name, inputs, len(node.errors), self._error(node))
            return
        point = float(self.input_scale_.undo(np.array(node.point))[node.column])
        above, up_to = limits.get(node.column, (-np.inf, np.inf))
        yield from self._subspaces(node.low, limits | {node.column: (above, point)})
        yield from self._subspaces(node.high, limits | {node.column: (point, up_to)})

    def _error(self, node: _Branch | Choice) -> float:
        return float(np.sqrt(node.errors.mean()) * self.target_scale_.deviation)


def _route(node: _Branch | Choice, inputs: Floats) -> Floats:
    if isinstance(node, Choice):
        return node.model.predict(inputs[:, node.columns])
    below, values = inputs[:, node.column] <= node.point, np.empty(len(inputs))
    for child, side in ((node.low, below), (node.high, ~below)):
        if side.any():
            values[side] = _route(child, inputs[side])
    return values


def describe_subspace(subspace: Subspace, names: list[str]) -> str:
    """One regime as a line of text. `names` are those of the columns."""
    conditions = []
    for column, (above, up_to) in subspace.limits.items():
        if up_to == np.inf:
            conditions.append(f"{names[column]} > {above:g}")
        else:
            conditions.append(("" if above == -np.inf else f"{above:g} < ") + f"{names[column]} <= {up_to:g}")
    where = f"if {' and '.join(conditions)}" if conditions else "always"
    inputs = ", ".join(names[column] for column in subspace.inputs)
    model = f"{subspace.model} on {inputs}" if inputs else "the mean"
    return f"{where}: {model} ({subspace.rows} rows, error {subspace.error:.2g})"
