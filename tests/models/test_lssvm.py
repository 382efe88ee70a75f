import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error as rmse

from tagcast.errors import UserError
from tagcast.models import LSSVMRegressor, RollingLSSVM
from tagcast.models.papers.kernel import loo_errors, rbf, solve, solve_fixed_size


def textbook(x, y, at, width, gamma, weights=1.0):
    """The paper's bordered system, solved directly."""
    ones = np.ones((len(y), 1))
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / (2 * width**2)) + np.eye(len(y)) / (gamma * weights)
    bias, *alpha = np.linalg.solve(np.block([[0, ones.T], [ones, kernel]]), [0, *y])
    return np.exp(-cdist(at, x, "sqeuclidean") / (2 * width**2)) @ alpha + bias


def test_equals_the_papers_system():
    x, y = make_friedman1(60, random_state=0)
    z = (x - x[:40].mean(axis=0)) / x[:40].std(axis=0)
    model = LSSVMRegressor(width=3.0, gamma=50.0).fit(x[:40], y[:40])
    assert_allclose(model.predict(x[40:]), textbook(z[:40], y[:40], z[40:], 3, 50))


def test_closed_form_errors_equal_leaving_each_out():
    x, y = make_friedman1(25, noise=1, random_state=0)
    weights, others = np.linspace(0.1, 1, 25), ~np.eye(25, dtype=bool)
    expected = y - [textbook(x[rest], y[rest], x[~rest], 1, 30, weights[rest])[0] for rest in others]
    assert_allclose(solve(x, y, 1, 30, weights).loo, expected)
    assert_allclose(loo_errors(rbf(x, x, 1), y, np.array([30.0]), weights)[:, 0], expected)
    assert_allclose(solve_fixed_size(x, y, 1, 30, weights, 25).loo, expected, rtol=1e-5)


def test_relevance_sees_past_idle_inputs():
    x, y = make_friedman1(700, 20, noise=0.5, random_state=0)
    model, plain = (LSSVMRegressor(relevance=on).fit(x[:200], y[:200]) for on in (True, False))
    assert set(np.argsort(-model.relevance_)[:5]) == {0, 1, 2, 3, 4}
    assert rmse(y[200:], model.predict(x[200:])) < 0.6 * rmse(y[200:], plain.predict(x[200:]))


@pytest.mark.parametrize("size", [3, 1e4])
def test_the_robust_form_ignores_outliers(size):
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, (200, 1))
    truth = np.sin(2 * x[:, 0])
    y = truth + random.normal(0, 0.05, 200)
    y[::10] += size
    robust = LSSVMRegressor(robust=True).fit(x, y)
    assert robust.weights_[::10].max() < 0.01
    assert rmse(truth, robust.predict(x)) < 0.03 < 0.2 < rmse(truth, LSSVMRegressor().fit(x, y).predict(x))


def test_rows_beyond_the_centres_still_teach():
    x, y = make_friedman1(4000, 5, noise=2, random_state=0)
    model = LSSVMRegressor(max_centres=150, tune_rows=150).fit(x[:3000], y[:3000])
    assert len(model.expansion_.alpha) == 150
    assert rmse(y[3000:], model.predict(x[3000:])) < 2.15


@pytest.mark.parametrize("gamma", [10, 1e6])
def test_rolling_equals_a_fresh_solve_after_10000_updates(gamma):
    random = np.random.default_rng(0)
    x = 1000 + random.normal(size=(10_060, 3)).round()  # far from zero, with repeated rows
    y, weights = np.sin(x).sum(axis=1) + random.normal(0, 0.1, len(x)), random.uniform(0.5, 1, len(x))
    model = RollingLSSVM(width=2.0, gamma=gamma, window=60)
    for sample in zip(x, y, weights, strict=True):
        model.add(*sample)
    model = pickle.loads(pickle.dumps(model))
    assert len(model) == 60
    assert_allclose(model.predict_array(x[:50]), textbook(x[-60:], y[-60:], x[:50], 2, gamma, weights[-60:]), atol=1e-7)


def test_rolling_can_be_emptied_and_refilled():
    model = RollingLSSVM(width=1.0, gamma=10.0)
    for value in (3.0, 8.0):
        model.add([value], value)
        assert_allclose(model.predict_array(np.zeros((1, 1))), value)
        model.drop()
    with pytest.raises(UserError, match="no sample"):
        model.drop()
    with pytest.raises(UserError, match="add a sample"):
        model.predict_array(np.zeros((1, 1)))


@pytest.mark.parametrize("sample", [([np.nan], 1), ([1], np.inf), ([1, 2], 1), ([1], 1, 0)])
def test_a_refused_sample_leaves_a_full_window_as_it_was(sample):
    model = RollingLSSVM(width=1.0, gamma=10.0, window=1)
    model.add([0], 5)
    with pytest.raises(UserError):
        model.add(*sample)
    assert_allclose(model.predict_array(np.zeros((1, 1))), 5)
