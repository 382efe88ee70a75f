"""Gains and dead times on planted records. benchmarks/insight.py does the same on many more."""

import numpy as np
import pytest

from tagcast.models.process import EffectFinding
from tests.support.planted import (
    NO_SIGNAL,
    PLANTED,
    STEP,
    effects_of,
    fitted_effects,
    later,
    record_of,
    wander,
    with_gains,
    without_signal,
)


def planted(lab, seed=0, memory=0.95, **others):
    """The effects on `lab(a, b)`. `others` makes further inputs from `a`, `b` and noise."""
    random = np.random.default_rng(seed)
    a, b, noise = wander(random, (3, 2400), memory)
    inputs = {"a": a, "b": b} | {name: make(a, b, noise) for name, make in others.items()}
    return effects_of(record_of(inputs, lab(a, b) + random.normal(0, 0.3, 2400), lab_every=6))


@pytest.mark.parametrize("kind", PLANTED)
def test_gains_are_near_the_truth_and_their_ranges_hold_it(kind):
    misses, inside = [], []
    for seed in range(8):
        record, truth = with_gains(kind, seed)
        effects = effects_of(record)
        for tag, (gain, steps) in truth.items():
            found = effects[tag]
            misses.append(abs(found.gain.value / gain - 1))
            inside.append(found.gain.low <= gain <= found.gain.high)
            assert found.dead_time.value == pytest.approx(steps * STEP, abs=1.5 * STEP)
            assert found.gain.high - found.gain.low < 0.8 * abs(gain)
    assert np.mean(np.array(misses) < 0.2) > 0.95
    assert np.mean(inside) >= 0.85


@pytest.mark.parametrize("kind", NO_SIGNAL)
def test_inputs_without_signal_seldom_get_an_effect(kind):
    found = [effects_of(without_signal(kind, seed)).values() for seed in range(15)]
    assert sum(any(effect.is_real for effect in effects) for effects in found) <= 1


def test_twins_are_named_and_get_no_gain():
    effects = planted(lambda a, b: 2 * a - b, twin=lambda a, b, noise: 3 * a + 0.01 * noise)
    assert [(each.finding, each.moves_with, each.gain) for each in (effects["a"], effects["twin"])] == [
        (EffectFinding.TANGLED, (2,), None),
        (EffectFinding.TANGLED, (0,), None),
    ]
    assert effects["b"].gain.value == pytest.approx(-1, rel=0.1)


def test_inputs_that_act_only_together_are_named_and_get_no_gain():
    effects = planted(lambda a, b: a * b, idle=lambda a, b, noise: noise)
    assert [(each.finding, each.depends_on, each.gain) for each in effects.values()] == [
        (EffectFinding.INTERACTS, 1, None),
        (EffectFinding.INTERACTS, 0, None),
        (EffectFinding.NO_EFFECT, None, None),
    ]


def test_shares_of_a_blend_that_sum_to_a_whole_get_no_gain():
    effects = planted(lambda a, b: 2 * a - b, rest=lambda a, b, noise: 100 - a - b)
    assert {each.finding for each in effects.values()} == {EffectFinding.TANGLED}


@pytest.mark.parametrize(("steps", "finding"), [(30, EffectFinding.BEYOND_SEARCH), (48, EffectFinding.NO_EFFECT)])
def test_a_dead_time_at_or_beyond_the_edge_is_no_number(steps, finding):
    effect = planted(lambda a, b: 2 * later(a, steps), memory=0.98)["a"]
    assert (effect.finding, effect.dead_time, effect.gain) == (finding, None, None)


def test_a_peak_is_found_though_it_has_no_slope():
    effect = planted(lambda a, b: -(later(a, 3) ** 2))["a"]
    curve = effect.over_range
    assert effect.gain.low < -2 * effect.usual < effect.gain.high
    assert curve.y == pytest.approx(effect.usual**2 - np.array(curve.x) ** 2, abs=0.25)


def test_the_response_over_time_rises_at_the_dead_time_and_ends_at_the_gain():
    effect = planted(lambda a, b: 2 * later(a, 4))["a"]
    times, changes = np.array(effect.over_time.x), np.array(effect.over_time.y)
    assert changes == pytest.approx(2.0 * (times >= 4 * STEP), abs=0.2)


def test_a_spike_in_an_input_does_not_flatten_its_gain():
    record, _ = with_gains("plain", seed=0)
    record.series["c"].values[600] = 9999
    assert effects_of(record)["c"].gain.value == pytest.approx(50, rel=0.2)


def test_gains_of_a_logarithm_come_in_the_labs_own_units():
    random = np.random.default_rng(0)
    profiles = random.normal(size=(300, 1, 1))
    logs = np.log(40) + 0.1 * profiles.ravel() + random.normal(0, 0.01, 300)
    (effect,) = fitted_effects(profiles, logs, np.arange(300), np.array([0, 1]), is_log=True)
    assert (effect.gain.value, effect.dead_time) == (pytest.approx(4, rel=0.03), None)


@pytest.mark.parametrize(
    ("rows", "slope", "findings"),
    [
        (10, 1, [EffectFinding.TOO_FEW] * 2),
        (50, 0, [EffectFinding.NO_EFFECT, EffectFinding.NEVER_MOVED]),
        (50, 2, [EffectFinding.MEASURED, EffectFinding.NEVER_MOVED]),
    ],
)
def test_short_constant_and_exact_records(rows, slope, findings):
    profiles = np.stack([np.random.default_rng(0).normal(size=(rows, 3)), np.full((rows, 3), 7.1)], axis=1)
    effects = fitted_effects(profiles, 5 + slope * profiles[:, 0, 0], np.zeros(rows, int), np.arange(4))
    assert [each.finding for each in effects] == findings
