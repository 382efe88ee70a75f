"""A setpoint whose peak moves with another input, and with a disturbance that nobody measures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from tagcast.models.process import KnownEffect, Process, Results, Setup, fit_model
from tagcast.models.process.disturbance import Disturbance
from tagcast.models.process.shift import ShiftWhitener

FUEL = KnownEffect(gain=(0.5, 5), firm=False)
SETUP = Setup(np.arange(2), {0: FUEL})
LEAN, RICH = np.array([[-1.5, 0, 0]]), np.array([[1.5, 0, 0]])


def furnace(count=200, seed=1, moisture=0.4, hidden=0.25):
    """The quality peaks where fuel - moisture * input 1 + a hidden drift is zero. Input 2 does nothing."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, 3))
    drift = hidden * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], random.normal(size=count))
    values = 50 - (inputs[:, 0] - moisture * inputs[:, 1] + drift) ** 2 + random.normal(0, 0.2, count)
    return Results(np.arange(count), inputs[:, :, None], values, np.ones(count), np.ones(3, bool))


def asked(results, setup=SETUP):
    return Process(fit_model(results, setup), setup, results.profiles[-1], lambda _: results)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_input_with_no_effect_on_average_gets_its_slope_on_either_flank(seed):
    lean, rich = asked(furnace(seed=seed)).at(np.vstack([LEAN, RICH])).slopes
    assert lean[1] < 0 < rich[1]
    assert (rich - lean)[1:] == pytest.approx([2.4, 0], abs=0.25)  # the hidden drift adds as much to both


def test_less_is_known_on_the_flank_than_on_the_peak():
    process = asked(furnace())
    assert process.at(LEAN).variance > 4 * process.at(0 * LEAN).variance


def test_the_slopes_and_the_steps_are_those_of_the_steady_quality():
    process, values = asked(furnace()), np.random.default_rng(0).uniform(-1.5, 1.5, (6, 3))
    nudged = [process.at(values + nudge).quality - process.at(values - nudge).quality for nudge in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(process.at(values).slopes, np.transpose(nudged) / 2e-5, atol=1e-6)
    nudged = [process.at(values + nudge).variance - process.at(values - nudge).variance for nudge in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(process.at(values).variance_slopes, np.transpose(nudged) / 2e-5, atol=1e-6)
    without_drift = asked(furnace(hidden=0))
    changes = np.diff(without_drift.at(values).quality)
    np.testing.assert_allclose(without_drift.at(values).steps.sum(axis=1), changes, atol=0.1)


def test_between_fits_it_follows_the_shift_and_forecasts_better_than_added_effects():
    results, errors = furnace(300), []
    early = replace(
        results, **{name: getattr(results, name)[:150] for name in ("times", "profiles", "values", "trust")}
    )
    for setup in (SETUP, replace(SETUP, known={})):
        model, misses = fit_model(early, setup), []
        for time in range(150, 300):
            misses.append(results.values[time] - model.predict(np.array([time]), results.profiles[time : time + 1])[0])
            model.learn(time, results.profiles[time], results.values[time])
        errors.append(np.std(misses))
    assert errors[0] < min(0.5 * errors[1], 0.45)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_effects_that_do_add_up_are_left_so(seed):
    assert not asked(furnace(seed=seed, moisture=0, hidden=0)).at(np.ones((1, 3))).added_slopes.any()


def test_a_firm_statement_about_the_other_input_holds_on_both_flanks():
    process = asked(furnace(), replace(SETUP, known={0: FUEL, 1: KnownEffect("+")}))
    assert (process.at(np.vstack([LEAN, RICH])).slopes[:, 1] >= 0).all()


def test_the_whitener_agrees_with_the_full_covariance():
    random, disturbance = np.random.default_rng(0), Disturbance(duration=4, strength=2, scatter=0.3)
    times, slopes, trust = random.uniform(0.2, 2, 20).cumsum(), random.normal(size=20), random.uniform(0.3, 1, 20)
    kept, columns = disturbance.drift * np.exp(-abs(times[:, None] - times) / 4), random.normal(size=(20, 3))
    full = kept * (0.7 * np.outer(slopes, slopes) + 0.3) + np.diag(disturbance.noise(trust))
    whiten = ShiftWhitener(
        disturbance, np.diff(times), trust, np.column_stack([slopes, np.ones(20)]), np.array([0.7, 0.3])
    )
    np.testing.assert_allclose(whiten(columns).T @ whiten(columns), columns.T @ np.linalg.solve(full, columns))
    assert 2 * np.log(whiten.deviations).sum() == pytest.approx(np.linalg.slogdet(full)[1])
    links = kept[-1] * np.array([0.7 * slopes, np.full(20, 0.3)])
    estimates, covariance = whiten.last_state(columns)
    np.testing.assert_allclose(estimates, links @ np.linalg.solve(full, columns))
    left = disturbance.drift * np.diag([0.7, 0.3]) - links @ np.linalg.solve(full, links.T)
    np.testing.assert_allclose(covariance, left)
