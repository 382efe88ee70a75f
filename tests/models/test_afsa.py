import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.metrics import r2_score

from tagcast.errors import UserError
from tagcast.models import AFSABPRegressor, FishSwarm
from tagcast.models.papers.afsa_bp import minimum_variance_share
from tagcast.models.papers.network import ACTIVATIONS, Network


def sphere(x):
    return (x**2).sum(axis=1)


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))) - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cost", "size"), [(sphere, 10), (rastrigin, 2), (rosenbrock, 2), (ackley, 10)])
def test_finds_the_minimum_of_standard_functions(cost, size, seed):
    best = FishSwarm(seed=seed).minimize(cost, [-4] * size, [6] * size)  # off centre, so the middle is no answer
    assert best.cost < 0.01
    assert best.cost == pytest.approx(cost(best.position[None])[0])
    assert (np.diff(best.history) <= 0).all()


def test_stays_in_bounds_and_avoids_undefined_places():
    seen = []

    def cost(x):
        seen.extend(x)
        return np.where(x[:, 1] > 0.5, np.nan, x[:, 0] - x[:, 1])

    best = FishSwarm().minimize(cost, [2, 0], [3, 1])
    assert_allclose(best.position, [2, 0.5], atol=0.01)
    assert len(seen) == best.evaluations
    assert_array_equal(np.clip(seen, [2, 0], [3, 1]), seen)


def test_fish_jump_when_progress_stalls():
    swarm = FishSwarm(iterations=25, patience=10)
    assert swarm.minimize(lambda x: np.zeros(len(x)), [0], [1]).jumps == 2


def test_bad_bounds_and_costs_are_refused():
    with pytest.raises(UserError, match="bound"):
        FishSwarm().minimize(sphere, [1], [0])
    with pytest.raises(UserError, match="each of 50 rows"):
        FishSwarm().minimize(np.sum, [0], [1])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_back_propagation_gives_the_true_gradient(activation):
    random, network = np.random.default_rng(0), Network(3, 4, activation)
    x, y, weights = random.normal(size=(20, 3)), random.normal(size=20), random.normal(size=len(network.bounds))
    numeric = approx_fprime(weights, lambda trial: network.loss(trial, x, y, 0.1)[0])
    assert_allclose(network.loss(weights, x, y, 0.1)[1], numeric, atol=1e-5)
    assert_allclose(network.errors(weights[None], x, y), np.mean((network.predict(weights, x) - y) ** 2), rtol=1e-5)


@pytest.fixture
def curve():
    x = np.random.default_rng(0).uniform(-2, 2, (400, 6))
    return x, np.sin(x[:, 1]) + x[:, 4] ** 2 / 2


@pytest.mark.parametrize("settings", [{"activation": "sigmoid"}, {"activation": "relu"}, {"rate": 1e4}, {"rate": 1e-5}])
def test_learns_with_any_activation_and_starting_rate(curve, settings):
    x, y = curve
    assert AFSABPRegressor(**settings).fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.95


def test_the_swarm_chooses_the_planted_inputs(curve):
    x, y = curve
    model = AFSABPRegressor(select=True).fit(x[:300], y[:300])
    assert model.inputs_.tolist() == [1, 4]
    assert model.score(x[300:], y[300:]) > 0.98


def test_the_blend_mixes_the_swarms_network_with_the_trained_one(curve):
    x, y = curve
    settings = {"epochs": 40, "rate": 3.0, "decay": 2.0}  # so much decay that training loses what the swarm found
    plain, blended = (AFSABPRegressor(blend=blend, **settings).fit(x, y) for blend in (False, True))
    assert plain.swarm_share_ == 0 < blended.swarm_share_ <= 1
    assert r2_score(y, blended.predict(x)) > r2_score(y, plain.predict(x)) + 0.1


def test_blend_weights_follow_the_error_covariance():
    errors = np.random.default_rng(0).multivariate_normal([0, 0], [[2, 0.5], [0.5, 1]], 100).T
    weights = np.linalg.solve(errors @ errors.T, np.ones(2))
    assert minimum_variance_share(*errors) == pytest.approx(weights[0] / weights.sum())
