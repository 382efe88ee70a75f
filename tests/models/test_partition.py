import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error as rmse

from tagcast.errors import UserError
from tagcast.models import PartitionRegressor
from tagcast.models.papers.partition.candidates import MODELS, gp_importance
from tagcast.models.papers.partition.selection import folds


def draw(seed, rows=400, width=8):
    random = np.random.default_rng(seed)
    return random.uniform(-2, 2, (rows, width)), random.normal(0, 0.3, rows)


@pytest.mark.parametrize("seed", range(5))
def test_recovers_planted_regimes_and_inputs(seed):
    x, noise = draw(seed, 600)
    y = np.where(x[:, 0] < -0.5, 20 + 3 * x[:, 1], np.where(x[:, 2] < 0.5, x[:, 3] - 2 * x[:, 4], 8 + 2 * x[:, 5]))
    first, second, third = PartitionRegressor().fit(100 + 10 * x, y + noise).subspaces_
    assert first.limits == {0: (-np.inf, pytest.approx(95, abs=0.3))}
    assert second.limits[2] == (-np.inf, pytest.approx(105, abs=0.5))
    for subspace, planted in ((first, {1}), (second, {3, 4}), (third, {5})):
        assert planted <= set(subspace.inputs)
        assert len(subspace.inputs) <= len(planted) + 1
        assert subspace.error == pytest.approx(0.3, rel=0.2)


def test_finds_a_regime_that_only_flips_a_slope_among_many_inputs():
    x, noise = draw(0, width=60)
    low, high = PartitionRegressor().fit(x, np.sign(x[:, 40]) * x[:, 7] + noise).subspaces_
    assert (list(low.limits), low.inputs, high.inputs) == ([40], (7,), (7,))


@pytest.mark.parametrize("seed", range(3))
def test_each_regime_gets_its_own_kind_of_model(seed):
    x, noise = draw(seed)
    low, high = PartitionRegressor().fit(x, np.where(x[:, 0] < 0, 3 * x[:, 1], 2 * x[:, 2] ** 2) + noise).subspaces_
    assert (low.model, high.model, high.inputs) == ("linear", "gp", (2,))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "shape",
    [
        lambda x: 0,
        lambda x: x[:, 0] - 2 * x[:, 1],
        lambda x: np.sin(2 * x[:, 0]) + x[:, 1] ** 2,
        lambda x: x[:, 0] * x[:, 1],
    ],
    ids=["noise", "line", "curve", "product"],
)
def test_does_not_split_without_regimes(shape, seed):
    x, noise = draw(seed, 300)
    assert len(PartitionRegressor().fit(x, shape(x) + noise).subspaces_) == 1


def test_does_not_split_an_exact_line():
    x, _ = draw(0)
    assert PartitionRegressor().fit(x, x[:, 2] - x[:, 5]).rules().startswith("always: linear on x2, x5 (400 rows")


def test_its_error_is_not_flattered_by_choosing_among_idle_inputs():
    x, noise = draw(0, 60, 150)
    assert PartitionRegressor().fit(x, noise).cv_error_ > 0.9 * noise.std()


@pytest.mark.parametrize("name", MODELS)
def test_each_model_finds_its_inputs_and_predicts_row_by_row(name):
    x, noise = draw(0, 500)
    y = 3 * x[:, 2] - 2 * x[:, 6] + noise
    model = PartitionRegressor(models=[name], max_depth=0).fit(x[:400], y[:400])
    assert [(subspace.model, subspace.inputs) for subspace in model.subspaces_] == [(name, (2, 6))]
    assert rmse(y[400:], model.predict(x[400:])) < 0.6
    assert_allclose([model.predict_array(row[None])[0] for row in x[:20]], model.predict(x)[:20], rtol=1e-13)


def test_rules_use_the_frames_names_and_units():
    x, noise = draw(0)
    grade = np.resize([10, 20, 30], len(x))
    heats = pl.DataFrame({"grade": grade, "scrap": x[:, 0]})
    model = PartitionRegressor().fit(heats, np.resize([5, -5, 0], len(x)) * x[:, 0] + noise)
    conditions = [line.split(":")[0] for line in model.rules().splitlines()]
    assert conditions == ["if grade <= 15", "if 15 < grade <= 25", "if grade > 25"]
    with pytest.raises(UserError, match="2 inputs but 1 names"):
        model.rules(["grade"])


def test_the_papers_importance_discounts_a_bystander():
    x, noise = draw(0, 2000, 2)
    x[:, 1] += x[:, 0]  # correlated with the target, but adds nothing
    assert_allclose(gp_importance(x, 3 * x[:, 0] + noise), [18 * x[:, 0].var(), 0], rtol=0.02, atol=0.01)


def test_folds_are_unbroken_stretches():
    assert next(folds(36))[1].tolist() == [0, 1, 2, 12, 13, 14, 24, 25, 26]
    assert sorted(row for _, test in folds(50) for row in test) == list(range(50))
    assert all(sorted([*train, *test]) == list(range(9)) for train, test in folds(9))
