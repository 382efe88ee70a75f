"""The checks that every model passes. A new one is tested by being registered."""

import pickle
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from river.linear_model import BayesianLinearRegression
from sklearn.ensemble import ExtraTreesRegressor

from tagcast.models.base import InlineFitter
from tagcast.models.online import MODEL_NAMES
from tagcast.models.online.splitting import split_by_probing
from tests.support.online import STEP, Plant, learner_for, plant, run

PLUGGED_IN = {"river": BayesianLinearRegression(), "scikit-learn": ExtraTreesRegressor(5)}
WITHOUT_INPUTS = ("last-lab", "gm11")
PLANT = plant(110)


@pytest.fixture(params=[*MODEL_NAMES, *PLUGGED_IN])
def model(request):
    return PLUGGED_IN.get(request.param, request.param)


@cache
def trained(model):
    return run(model, PLANT)


def assert_sound(played):
    assert np.isfinite(played.values[1:]).all()
    assert [member.failure for member in played.learner.summary().members if member.failed] == []


def test_has_a_value_from_the_first_result_and_a_band_from_the_first_error(model):
    played = trained(model)
    assert np.isnan(played.values[0])
    assert played.values[1] == PLANT.labs[0]
    assert np.isnan(played.widths[1])
    assert (played.widths[2:] > 0).all()
    assert played.learner.count == 109
    assert_sound(played)


def test_can_describe_itself_before_any_result(model):
    summary = learner_for(model, PLANT).summary()
    assert (summary.grade, summary.dead_times, summary.bias) == (None, (None,) * 4, 0)


def test_uses_the_inputs_if_it_should_and_beats_the_last_lab(model):
    if model in WITHOUT_INPUTS:
        assert np.ptp(trained(model).ask(PLANT.profiles).value) == 0
    elif model == "grey-lssvm-literal":  # it sees no dead time, and is not expected to win
        assert np.corrcoef(trained(model).ask(PLANT.profiles).value, PLANT.profiles[:, 1, 0])[0, 1] ** 2 > 0.05
    else:
        assert trained(model).rmse(60) < 0.6 * trained("last-lab").rmse(60)


def test_a_row_does_not_depend_on_its_block(model):
    played, profiles = trained(model), plant(300, seed=1).profiles
    profiles[3, 0] = profiles[7, 1:3] = profiles[8] = profiles[9, :, 4:] = np.nan
    before = profiles.copy()
    whole = played.ask(profiles)
    for row in (0, 3, 7, 8, 9, 299):
        alone = played.ask(profiles[row : row + 1])
        np.testing.assert_allclose(alone.members[0], whole.members[row], rtol=1e-12)
        for field in ("value", "lower", "upper"):
            np.testing.assert_allclose(getattr(alone, field)[0], getattr(whole, field)[row], rtol=1e-12)
    np.testing.assert_array_equal(profiles, before)
    assert played.ask(profiles[:0]).members.shape == (0, len(played.learner.members))


def test_the_inputs_parts_sum_to_the_change_and_are_those_that_probing_finds(model):
    learner, after = trained(model).learner, plant(20, seed=1).profiles
    before, times = np.zeros_like(after[:1]), np.full(len(after), 110 * STEP)
    after[0, 1:] = 0
    forecast = partial(learner.values, times)
    parts, changes = learner.split(times, before, after), forecast(after) - forecast(after * 0)
    np.testing.assert_allclose(parts.sum(axis=1), changes, atol=1e-9)
    np.testing.assert_allclose(parts[0, 1:], 0, atol=1e-9)
    probed = split_by_probing(forecast, before, after, np.arange(4))
    assert np.linalg.norm(parts - probed) <= 0.1 * np.linalg.norm(probed)


def test_predicting_changes_nothing_and_runs_repeat(model):
    asked = run(model, PLANT, until=10)
    asked.ask(np.full((3, 4, 6), np.nan))
    asked.ask(PLANT.profiles * 100)
    asked.learner.summary()
    np.testing.assert_array_equal(asked.play(20).values, trained(model).values[:20])


def test_stays_bounded_far_outside_what_it_learned(model):
    wild = np.array([1e6, -1e6, 1e300, np.inf])[:, None, None] * np.ones((4, 4, 6))
    values = trained(model).ask(wild).value
    span = np.ptp(PLANT.labs)
    assert (values > PLANT.labs.min() - 1.01 * span).all()
    assert (values < PLANT.labs.max() + 1.01 * span).all()


def test_is_the_same_after_a_restart(model):
    played, restarted = trained(model), learner_for(model, PLANT)
    restarted.rebuild(played.examples, played.learner.count)
    before, after = played.ask(PLANT.profiles[:20]), played.ask(PLANT.profiles[:20], restarted)
    np.testing.assert_allclose(after.value, before.value, rtol=1e-9)
    np.testing.assert_allclose([after.lower, after.upper], [before.lower, before.upper], rtol=1e-9)


@pytest.mark.parametrize("lab", [0.0, -3.0])
def test_a_constant_lab_is_forecast_exactly(model, lab):
    played = run(model, PLANT.changed(labs=np.full(110, lab)), until=14)
    assert played.values[1:] == pytest.approx(lab)
    assert_sound(played)


@pytest.mark.parametrize(
    "profiles",
    [PLANT.profiles[:, :0], PLANT.profiles[:, :, :1], PLANT.profiles * 0, PLANT.profiles * np.nan],
    ids=["no inputs", "no lags", "constant inputs", "lost inputs"],
)
def test_runs_on_bare_profiles(model, profiles):
    played = run(model, Plant(profiles, PLANT.labs), until=14)
    assert_sound(played)
    assert len(played.learner.summary().ranking) == profiles.shape[1]


def test_an_old_sample_that_arrives_late_is_not_the_last_lab(model):
    played = run(model, PLANT, until=10)
    newest = played.examples[-1]
    played.learner.learn(replace(newest, sampled=STEP + 1, issued=STEP + 1, value=newest.value + 0.5))
    assert played.ask(PLANT.profiles[:1]).members[0, 0] == newest.value


def test_units_do_not_matter(model):
    scaled = run(model, Plant(PLANT.profiles * 2.0**40, PLANT.labs * 2.0**-30), until=20)
    np.testing.assert_allclose(scaled.values * 2.0**30, trained(model).values[:20], rtol=1e-6)


def test_its_fits_can_cross_to_another_process(model):
    class Pickling(InlineFitter):
        def submit(self, job, /, *args):
            job, args = pickle.loads(pickle.dumps((job, args)))
            return super().submit(lambda: pickle.loads(pickle.dumps(job(*args))))

    played = run(model, PLANT, until=12, fitter=Pickling())
    np.testing.assert_allclose(played.values, trained(model).values[:12], rtol=1e-9)
