"""The process model on plants whose truth is known: what it learns, and what it answers."""

import numpy as np
import pytest

from tagcast.models.online import KnownEffect, lag_edges
from tagcast.models.process import EffectFinding, Process, Results, Setup, fit_model, inherit
from tagcast.models.process.disturbance import Disturbance, Whitener
from tests.support.planted import STEP, later, profiles_of, wander

EDGES, EVERY = lag_edges(1, 3), 6
DOSE = {0: KnownEffect(gain=(0.5, 2), dead_time=4 * STEP, firm=False)}


def results_of(inputs, lab, grades=None):
    rows = np.arange(0, len(lab), EVERY)
    usable = np.ones(len(inputs), bool)
    return Results(
        rows * STEP, profiles_of(np.array(inputs), rows, EDGES), lab[rows], np.ones(len(rows)), usable, grades
    )


def first(results, count):
    columns = results.times, results.profiles, results.values, results.trust
    return Results(*(column[:count] for column in columns), results.usable)


def asked(results, **setup):
    setup = Setup(EDGES * STEP, **setup)
    return Process(fit_model(results, setup), setup, results.profiles[-1], lambda _: results)


def errors(results, fitted_on, **setup):
    """Of each later result's forecast, between two fits."""
    model, misses = fit_model(first(results, fitted_on), Setup(EDGES * STEP, **setup)), []
    for time, profile, value in list(zip(results.times, results.profiles, results.values, strict=True))[fitted_on:]:
        misses.append(value - model.predict(np.array([time]), profile[None])[0])
        model.learn(time, profile, value)
    return np.array(misses)


def signals(seed, steps=1200):
    random = np.random.default_rng(seed)
    return *wander(random, (3, steps), 0.95), random.normal(size=steps)


@pytest.mark.parametrize("as_rates", [False, True])
def test_the_whitener_undoes_the_disturbances_covariance(as_rates):
    random, disturbance = np.random.default_rng(0), Disturbance(duration=4, strength=0.7, scatter=0.3)
    spans = random.uniform(0.3, 3, 12)
    times = spans.cumsum()
    scatter = np.diff(np.eye(13), axis=0) / spans[:, None] if as_rates else np.eye(12)
    covariance = disturbance.drift * np.exp(-abs(times[:, None] - times) / 4) + 0.3 * scatter @ scatter.T
    whiten = Whitener(disturbance, spans[1:], np.ones(12), spans if as_rates else None)
    assert whiten(whiten(covariance).T) == pytest.approx(np.eye(12), abs=1e-9)


def test_slopes_and_curvatures_are_those_of_the_steady_state():
    a, b, idle, noise = signals(0)
    process = asked(results_of([a, b, idle], later(a - 0.5 * a**2, 4) + np.tanh(b) + 0.1 * noise))
    values, step = np.array([[0.3, -0.5, 0.0], [1.5, 1.0, 1.0]]), 1e-4
    for column, move in enumerate(np.eye(3) * step):
        below, at, above = (process.at(values + side * move).quality for side in (-1, 0, 1))
        assert process.at(values).slopes[:, column] == pytest.approx((above - below) / (2 * step), abs=1e-6)
        assert process.at(values).curvatures[:, column] == pytest.approx((above - 2 * at + below) / step**2, abs=1e-4)
    assert process.at(values).slopes[:, 0] == pytest.approx([0.7, -0.5], abs=0.1)  # the optimum lies between
    assert process.scatter == pytest.approx(0.1, rel=0.3)


def test_an_unknown_effect_is_not_zero():
    a, _, idle, noise = signals(1)
    results = results_of([a, idle, np.full(1200, 7.0)], 2 * later(a, 4) + 0.3 * noise)
    early, late = asked(first(results, 8)).gain_bounds, asked(results).gain_bounds
    assert late[0] == pytest.approx(2, rel=0.1)
    assert 0 < late[1] < 0.15 < early[1]
    assert late[2] == np.inf


def test_a_setpoint_that_never_moved_has_its_stated_gain_and_dead_time():
    a, _, _, noise = signals(2)
    known = {1: KnownEffect(gain=(1, 3), dead_time=9 * STEP, firm=False)}
    process = asked(results_of([a, np.full(1200, 7.0)], a + 0.1 * noise), known=known)
    assert process.at(np.array([[0.0, 7.0]])).slopes[0, 1] == pytest.approx(2, rel=0.1)
    assert process.dead_times[1] == pytest.approx(9 * STEP, rel=0.15)


@pytest.mark.parametrize("step", [1e-6, 0.003, 0.01])
@pytest.mark.parametrize("seed", range(4))
def test_moves_too_small_to_show_leave_the_stated_gain_as_it_is(seed, step):
    _, _, _, noise = signals(seed)
    dose = 7.0 + step * (np.arange(1200) % 100 < 20)
    known = {0: KnownEffect(gain=(1, 3), dead_time=0, firm=False)}
    process, at = asked(results_of([dose], 2 * dose + 0.2 * noise), known=known), np.array([[7.0]])
    assert process.at(at).slopes[0, 0] == pytest.approx(2, rel=0.25)
    assert process.at(at).slope_deviations[0, 0] < 1


def test_clear_results_overrule_a_statement_that_is_not_firm():
    a, b, _, noise = signals(3)
    known = {0: KnownEffect(gain=(1, 3), dead_time=12 * STEP, firm=False)}
    effect = asked(results_of([a, b], b - later(a, 3) + 0.2 * noise), known=known).effects()[0]
    assert (effect.gain.value, effect.dead_time.value) == pytest.approx((-1, 3 * STEP), rel=0.15)
    assert effect.free_gain.high < 0


def test_a_setpoint_gets_the_credit_for_what_it_does_through_another_input():
    fuel, weather, feed, noise = signals(4)
    temperature = later(fuel, 2) + 0.3 * weather
    results = results_of([fuel, temperature, feed], 2 * later(temperature, 3) - feed + 0.1 * noise)
    setpoint, passing, other = asked(
        results, known={0: KnownEffect(gain=(1, 4), dead_time=5 * STEP, firm=False)}
    ).effects()
    assert (setpoint.gain.value, other.gain.value) == pytest.approx((2, -1), rel=0.2)
    assert (passing.finding, passing.depends_on) == (EffectFinding.MEDIATES, 0)


def test_a_wrong_statement_does_not_make_the_main_input_a_mediator():
    feed, _, _, noise = signals(9)
    dose = 0.3 * feed + 1.0 * (np.arange(1200) > 1170)  # it follows the feed, and moves once by itself
    results = results_of([dose, feed], later(-2 * dose - 3 * feed, 4) + 0.2 * noise)
    setpoint, main = asked(results, known={0: KnownEffect(gain=(1, 4), dead_time=4 * STEP, firm=False)}).effects()
    assert (setpoint.free_gain.high < 0, main.finding) == (True, EffectFinding.MEASURED)


def test_among_hundreds_of_inputs_a_weak_one_is_found_behind_strong_ones():
    random = np.random.default_rng(0)
    inputs = wander(random, (200, 1200), 0.9)
    lab = 3 * later(inputs[7], 4) - 2 * inputs[90] + 0.3 * later(inputs[150], 9) + random.normal(0, 0.2, 1200)
    process = asked(results_of(inputs, lab))
    assert [index for index, effect in enumerate(process.effects()) if effect.is_real] == [7, 90, 150]
    assert 0 < np.delete(process.gain_bounds, [7, 90, 150]).max() < 0.5


def test_only_a_noisy_input_is_smoothed():
    a, b, _, noise = signals(5)
    setpoint, noisy = a[np.arange(1200) // 25 * 25], b + 0.8 * noise
    results = results_of([setpoint, noisy], later(setpoint + b, 4))
    dosed = asked(results).dosed(results.profiles)
    assert dosed[:, 0] == pytest.approx(setpoint[::EVERY])
    assert np.std(dosed[:, 1] - b[::EVERY]) < 0.7 * 0.8


@pytest.mark.parametrize("fitted_on", [60, 150])
def test_a_jump_of_the_level_and_a_wild_result_leave_the_gains_alone(fitted_on):
    a, b, _, noise = signals(6)
    lab = later(a, 4) - b + 0.1 * noise + 5 * (np.arange(1200) >= 100 * EVERY)
    lab[120 * EVERY] += 8
    misses = errors(results_of([a, b], lab), fitted_on)
    assert np.sqrt(np.mean(misses[-50:] ** 2)) < 0.125
    assert np.sum(abs(misses) > 1) <= 3


def tank(seed, integrates=True):
    """An operator holds a level against a measured load and an unmeasured leak. A unit adds 1 between two samples."""
    load, leak, idle, noise = signals(seed, 900)
    dose, level = np.zeros(900), np.zeros(900)
    for step in range(1, 900):
        flow = dose[max(step - 4, 0)] - 0.4 * load[max(step - 4, 0)] - 0.1 * leak[step]
        level[step] = level[step - 1] + flow / EVERY if integrates else 0.7 * level[step - 1] + 0.3 * flow
        if step % EVERY == 0:
            dose[step + 2 :] = -0.3 * (level[step] + 0.1 * noise[step])
    return results_of([dose, load, idle], 50 + level + 0.1 * noise)


@pytest.mark.parametrize("seed", range(3))
def test_a_tank_is_found_to_integrate_and_is_forecast_well(seed):
    process = asked(tank(seed), known=DOSE)
    assert process.integrating
    assert [each.finding.name for each in process.effects()] == ["INTEGRATED", "INTEGRATED", "NO_EFFECT"]
    assert process.at(np.zeros((1, 3))).slopes[0] * EVERY * STEP == pytest.approx([1, -0.4, 0], abs=0.25)
    assert np.sqrt(np.mean(errors(tank(seed), 100, known=DOSE) ** 2)) < 0.8 * np.diff(tank(seed).values[99:]).std()


@pytest.mark.parametrize("seed", range(3))
def test_neither_a_lag_nor_a_smooth_drift_is_taken_for_a_tank(seed):
    a, b, drift, noise = signals(seed)
    assert not asked(tank(seed, integrates=False)).integrating
    assert not asked(tank(seed, integrates=False), known=DOSE).integrating
    assert not asked(results_of([a, b], later(a, 4) + 0.1 * drift.cumsum() + 0.02 * noise)).integrating


@pytest.mark.parametrize(("gain", "results", "most"), [(2, 2, 0.2), (2.4, 16, 0.2), (-1, 16, 0.25)])
def test_a_new_grade_starts_from_the_others_and_departs_as_its_results_show(gain, results, most):
    a, b, idle, noise = signals(7)
    grades = np.arange(200) // 30 % 2
    others = results_of([a, b, idle], 2 * later(a, 4) - b + 3 * grades.repeat(EVERY) + 0.1 * noise, grades)
    a, b, idle, noise = signals(8, (results + 20) * EVERY)
    own = results_of([a, b, idle], 40 + gain * later(a, 4) - b + 0.1 * noise)
    assert np.sqrt(np.mean(errors(own, results, inherited=inherit(others, Setup(EDGES * STEP))) ** 2)) < most
