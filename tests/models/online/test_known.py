"""The published forecast obeys what the engineer states, and is better for it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

from tagcast.errors import UserError
from tagcast.models.online import KnownEffect
from tests.support.online import STEP, learner_for, plant, run

PLANT = plant(110)
RIGHT = {0: KnownEffect("+", dead_time=3 * STEP), 1: KnownEffect(gain=(-0.8, -0.3))}
MODELS = ["auto", "last-lab", "gm11", "linear", "lssvm", ExtraTreesRegressor(3)]


def lasting_change(played, profiles, index, step):
    """In the forecast, when one input has stood higher by `step` for longer than the models look back."""
    raised = profiles.copy()
    raised[:, index] += step
    return played.ask(raised).value - played.ask(profiles).value


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from(MODELS), st.integers(0, 99), st.integers(2, 45), st.sampled_from([None, "log"]), st.data())
def test_a_stated_sign_holds_whatever_the_data_say(model, seed, results, transform, data):
    made = plant(results, seed=seed)
    made.labs += np.sin(2 * made.profiles[:, 0, 3]) * made.profiles[:, 2, 0]
    signs = data.draw(st.dictionaries(st.integers(0, 3), st.sampled_from("+-"), min_size=1))
    played = run(model, made, known={index: KnownEffect(sign) for index, sign in signs.items()}, transform=transform)
    profiles = 2 * plant(40, seed=seed + 1).profiles
    profiles[::3, data.draw(st.integers(0, 3))] = np.nan
    for index, sign in signs.items():
        change = lasting_change(played, profiles, index, data.draw(st.floats(0.01, 30)))
        assert (change * (1 if sign == "+" else -1) >= -1e-9).all()
    assert not any(member.failed for member in played.learner.summary().members)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stated", [(0.2, 0.4), (0.5, 2.0), (-0.3, -0.3), (1.5, np.inf)])
def test_the_lasting_gain_lies_in_the_stated_range_from_the_first_result(model, stated):
    played = run(model, PLANT, until=1, known={0: KnownEffect(gain=stated)})
    for results in (2, 8, 30):
        gains = lasting_change(played.play(results), PLANT.profiles[:20], 0, 1.0)
        assert (stated[0] - 1e-9 <= gains).all()
        assert (gains <= stated[1] + 1e-9).all()


def test_within_a_wide_range_the_data_find_the_gain():
    played = run("auto", PLANT, known={0: KnownEffect(gain=(0.1, 5.0))})
    assert lasting_change(played, PLANT.profiles[:20], 0, 1.0) == pytest.approx(1, abs=0.1)


def test_a_stated_gain_acts_for_an_input_that_never_moved():
    still = PLANT.changed()
    still.profiles[:, 3] = 7.0
    played = run("auto", still, until=40, known={3: KnownEffect(gain=(0.2, 0.4))})
    assert lasting_change(played, still.profiles[:5], 3, 2.0) == pytest.approx(0.6)
    assert played.learner.influence()[3] > 0


@pytest.mark.parametrize("transform", [None, "log"])
def test_the_parts_sum_to_the_change_of_a_forecast_that_is_held_to_a_gain_and_to_limits(transform):
    known = {0: KnownEffect(gain=(0.5, 0.8))}
    learner = run("auto", PLANT, until=40, known=known, transform=transform, limits=(40.0, 54.0)).learner
    after, times = 3 * PLANT.profiles[:50], np.full(50, 40_000)
    values = learner.values(times, after)
    assert values.max() > 53.5
    parts = learner.split(times, after[:1] * 0, after)
    np.testing.assert_allclose(parts.sum(axis=1), values - learner.values(times, after * 0), atol=1e-9)


def test_with_the_log_transform_a_gain_holds_at_the_usual_level():
    played = run("auto", PLANT, until=40, known={0: KnownEffect(gain=(0.3, 0.3))}, transform="log")
    assert lasting_change(played, 0 * PLANT.profiles[:1], 0, 0.1) == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize("effect", [KnownEffect(dead_time=3500), KnownEffect("+", dead_time=3500)])
def test_nothing_moves_before_the_dead_time(effect):
    played = run("auto", PLANT, until=40, known={0: effect})
    stepped = PLANT.profiles[:20].copy()
    stepped[:, 0, :3] += 2
    assert played.ask(stepped).value == pytest.approx(played.ask(PLANT.profiles[:20]).value, abs=1e-9)
    assert (lasting_change(played, 0 * stepped, 0, 1.0) > 0.5).all()


def test_right_knowledge_lowers_the_early_error_and_costs_nothing_later():
    informed, plain = run("auto", PLANT, known=RIGHT), run("auto", PLANT)
    assert informed.rmse(1, 30) < 0.6 * plain.rmse(1, 30)
    assert informed.rmse(60) < 1.1 * plain.rmse(60)


def test_a_spike_in_a_known_input_does_no_lasting_harm():
    spiked = PLANT.changed()
    spiked.profiles[50, 1] = 1e30
    played = run("auto", spiked, known=RIGHT)
    assert abs(played.values[50] - 50) < 5 * np.ptp(PLANT.labs)
    assert played.rmse(70) < 0.3


def test_is_the_same_after_a_restart():
    played, restarted = run("auto", PLANT, until=75, known=RIGHT), learner_for("auto", PLANT, known=RIGHT)
    restarted.rebuild(played.examples, played.learner.count)
    np.testing.assert_allclose(played.ask(PLANT.profiles, restarted).upper, played.ask(PLANT.profiles).upper, 1e-9)


@pytest.mark.parametrize("stated", [{"sign": "+", "gain": (-2, -1)}, {"gain": (2, 1)}, {"sign": "up"}])
def test_impossible_knowledge_is_refused(stated):
    with pytest.raises(UserError, match=r"gain|sign"):
        KnownEffect(**stated)


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_under_a_stated_sign_against_the_data_a_rise_never_lowers_the_forecast_on_its_way(model):
    played = run(model, PLANT, until=40, known={1: KnownEffect("+")})
    raised, before = PLANT.profiles[:20].copy(), played.ask(PLANT.profiles[:20]).value
    for column in range(raised.shape[2]):
        raised[:, 1, column] += 1
        after = played.ask(raised).value
        assert (after >= before - 1e-12).all()
        before = after
