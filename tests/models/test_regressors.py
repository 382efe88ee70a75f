"""What all three regressors promise."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from tagcast.errors import UserError
from tagcast.models import AFSABPRegressor, LSSVMRegressor, PartitionRegressor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=[LSSVMRegressor, AFSABPRegressor, PartitionRegressor], scope="module")
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def plant(kind):
    x, y = make_friedman1(1500, noise=0.5, random_state=0)
    x, y = 500 + x * np.logspace(-3, 5, 10), 2 + y / 1000
    return kind().fit(x[:300], y[:300]), x, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks(kind):
    check_estimator(kind())


def test_is_accurate_on_unscaled_data(plant):
    model, x, y = plant
    assert model.score(x[300:], y[300:]) > 0.95


def test_learns_a_wave_from_sorted_rows(kind):
    x = np.linspace(-3, 3, 200)[:, None]
    assert kind().fit(x, np.sin(3 * x[:, 0])).score(x[1:] - 0.01, np.sin(3 * x[1:, 0] - 0.03)) > 0.98


def test_refitting_and_pickling_change_nothing(kind, plant):
    model, x, y = plant
    for twin in (kind().fit(x[:300], y[:300]), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(x), model.predict(x))


@pytest.mark.parametrize("size", [1, 7, 600])
def test_a_rows_result_does_not_depend_on_its_batch(plant, size):
    model, x, _ = plant
    pieces = [model.predict_array(x[at : at + size]) for at in range(0, len(x), size)]
    assert_allclose(np.concatenate(pieces), model.predict_array(np.asfortranarray(x)), rtol=1e-14)
    assert model.predict_array(x[:0]).shape == (0,)


def test_a_wild_input_gives_a_bounded_value(plant):
    model, x, y = plant
    assert np.abs(model.predict(np.vstack([x[:20] * 1e9, x[:20] * -1e9])) - y.mean()).max() < 10 * np.ptp(y)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 12, 45])
def test_few_rows_of_many_inputs_give_sensible_values(kind, rows):
    x = np.random.default_rng(rows).normal(size=(100, 60))
    y = 50 + x[:, 0]
    assert np.abs(kind().fit(x[:rows], y[:rows]).predict(x) - 50).max() < 5


def test_constants_are_harmless(kind):
    x = np.random.default_rng(0).normal(size=(60, 3))
    assert_allclose(kind().fit(x, np.full(60, 0.1)).predict(x), 0.1)
    assert_allclose(kind().fit(np.full((60, 3), 0.1), 5 + x[:, 0]).predict(x), 5 + x[:, 0].mean(), atol=0.02)
    stuck = np.column_stack([x[:, 0], x[:, 0], np.full(60, 0.1)])
    model = kind().fit(stuck, x[:, 0])
    assert model.score(stuck, x[:, 0]) > 0.99
    assert_array_equal(model.predict(stuck * [1, 1, 1e6]), model.predict(stuck))


def test_a_long_record_fits(kind):
    x, y = make_friedman1(6000, 5, noise=0.5, random_state=0)
    assert kind().fit(x[:5000], y[:5000]).score(x[5000:], y[5000:]) > 0.97


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LSSVMRegressor(gamma=-1), "gamma"),
        (AFSABPRegressor(activation="step"), "tanh"),
        (AFSABPRegressor(fish=0), "fish"),
        (PartitionRegressor(models=["forest"]), "trees"),
    ],
)
def test_a_bad_setting_is_named(model, cause):
    with pytest.raises(UserError, match=cause):
        model.fit([[1], [2]], [1, 2])


def test_the_light_models_do_not_load_scikit_learn():
    code = "import sys, tagcast.models.relational; from tagcast.models import GM11, GreyLSSVM, RollingLSSVM; "
    assert subprocess.run([sys.executable, "-c", code + "sys.exit('sklearn' in sys.modules)"]).returncode == 0
