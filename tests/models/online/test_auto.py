"""What `auto` finds in a simulated plant, and what it withstands."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tagcast.models.online import Learner, drift
from tagcast.models.online.members import linear
from tagcast.models.online.members.selection import FreeLags
from tagcast.models.online.training.features import FeatureScaler
from tests.support.online import LAGS, NOISE, STEP, Plant, Run, learner_for, plant, run

PLANT = plant(300)


@cache
def clean():
    return run("auto", PLANT)


def test_free_lags_that_fit_only_noise_are_not_passed_on_as_if_they_foretold_it():
    own, held_out = [], []
    for seed in range(8):
        labs = np.random.default_rng(100 + seed).normal(size=61)
        window = run("last-lab", plant(61, inputs=8, seed=seed).changed(labs=labs)).learner.training_set
        scaler = FeatureScaler.of(window)
        scaled = scaler.scaled(window.profiles())
        free = FreeLags(scaler, window, scaled)
        own.append(np.corrcoef(np.vecdot(scaled, free.filters) @ free.shares, window.values)[0, 1])
        held_out.append(np.corrcoef(free.held_out_signals() @ free.shares, window.values)[0, 1])
    assert np.mean(own) > 0.5
    assert np.mean(held_out) < np.mean(own) / 2


def test_comes_close_to_the_noise_and_says_what_it_learned():
    summary = clean().learner.summary()
    assert clean().rmse(150) < 1.2 * NOISE
    assert [entry.index for entry in summary.ranking[:2]] == [0, 1]
    assert summary.ranking[0].degree > summary.ranking[-1].degree > 0
    assert sum(entry.influence for entry in summary.ranking[:2]) > 0.9
    assert summary.dead_times[:2] == pytest.approx((3 * STEP, 0), abs=STEP / 4)
    assert summary.dead_times[2:] == (None, None)
    members = {member.name: member for member in summary.members}
    assert sum(member.weight for member in members.values()) == pytest.approx(1)
    assert members["last-lab"].weight < 0.02
    assert members["linear-sparse"].rmse < 0.2 * members["last-lab"].rmse
    assert summary.drifts == 0
    assert summary.grade == "unqualified"


def test_dead_times_count_from_the_sample_whatever_the_horizon():
    ahead = Learner("linear", 4, LAGS, horizon=2 * STEP)
    ahead.rebuild([replace(example, issued=example.sampled - 2 * STEP) for example in clean().examples], 299)
    assert ahead.summary().dead_times[0] == pytest.approx(5 * STEP, abs=STEP / 4)


def test_learns_what_no_straight_line_can():
    curved = PLANT.changed(labs=PLANT.labs + PLANT.profiles[:, 0, 3] * PLANT.profiles[:, 1, 0])
    assert run("auto", curved).rmse(200) < 0.4 * run("linear", curved).rmse(200)


def test_a_slowly_wandering_lab_is_followed_by_the_bias():
    wander = 0.5 * np.sin(np.arange(300) * 2 * np.pi / 240)
    played = run("auto", PLANT.changed(labs=PLANT.labs + wander))
    assert played.rmse(150) < 1.5 * NOISE
    assert 0.2 < played.learner.summary().bias < 0.8


def test_awkward_inputs_do_no_harm():
    first, rows = PLANT.profiles[:, :1], np.arange(300)[:, None, None]
    spare = plant(300, seed=5).profiles[:, :1]
    awkward = [
        0 * first + 7,
        0 * first + rows,  # a counter
        first,  # a duplicate
        1e12 + 1e3 * spare,
        np.where(rows < 200, 1.0, spare),  # flat, then moving
        np.where(rows < 200, np.nan, 900 + spare),  # absent at first
        np.where(rows == 120, 2e30, spare),
    ]
    played = run("auto", PLANT.changed(profiles=np.concatenate([PLANT.profiles, *awkward], axis=1)))
    assert played.rmse(150) < 1.1 * clean().rmse(150)


def test_finds_two_inputs_among_a_hundred():
    played = run("auto", plant(260, inputs=100))
    assert played.rmse(200) < 2 * NOISE
    assert [entry.index for entry in played.learner.summary().ranking[:2]] == [0, 1]


def test_keeps_only_the_inputs_of_highest_relational_degree():
    played = run("linear", PLANT, until=140, keep_inputs=1)
    assert [entry.influence for entry in played.learner.summary().ranking] == [1, 0, 0, 0]
    assert played.learner.summary().ranking[0].index == 0


def test_a_lost_input_is_estimated_from_one_that_moves_with_it():
    twin = 3 * PLANT.profiles[:, :1] + 0.1 * plant(300, seed=5).profiles[:, :1]
    broken = PLANT.changed(profiles=np.concatenate([PLANT.profiles, twin], axis=1))
    broken.profiles[200:260, 0] = np.nan
    assert run("auto", broken).rmse(200) < 1.2 * clean().rmse(200)


@pytest.mark.parametrize("row", [0, 180])
def test_a_lab_typo_does_little_harm(row):
    typo = PLANT.changed()
    typo.labs[row] *= 100
    played = run("auto", typo)
    assert played.rmse(181, truth=PLANT.labs) < 1.1 * clean().rmse(181)
    assert played.widths[-1] < 1.3 * clean().widths[-1]


def test_a_real_step_is_followed_within_a_few_results():
    played = run("auto", PLANT.changed(labs=PLANT.labs + 5 * (np.arange(300) >= 200)), until=240)
    assert played.rmse(210) < 0.5


def test_notices_a_drift_and_recovers_faster_for_it(monkeypatch):
    flipped = PLANT.changed(labs=PLANT.labs - 1.5 * PLANT.profiles[:, 0, 3] * (np.arange(300) >= 200))
    watchful = run("auto", flipped)
    monkeypatch.setattr(drift.DriftDetector, "notices", lambda *_: False)
    assert watchful.learner.summary().drifts >= 1
    assert watchful.rmse(215) < 0.7 * run("auto", flipped).rmse(215)


@pytest.mark.parametrize("model", ["auto", "linear", "last-lab"])
def test_after_a_recalibration_one_result_sets_the_level(model):
    played = run(model, PLANT.changed(labs=PLANT.labs + 8 * (np.arange(300) >= 100)), until=100)
    played.learner.reset_bias(100 * STEP)
    played.play(120)
    assert played.rmse(101) < (0.25 if model != "last-lab" else 2)
    restarted = learner_for(model, PLANT)
    restarted.rebuild(played.examples, played.learner.count, resets=[100 * STEP])
    assert played.ask(PLANT.profiles[:5], restarted).value == pytest.approx(played.ask(PLANT.profiles[:5]).value)


def test_a_member_that_fails_is_dropped_and_later_returns(monkeypatch):
    played = run("auto", PLANT, until=100)
    with monkeypatch.context() as patch:
        patch.setattr(linear, "HUBER", 0.0)
        played.play(104)
    failed = [member for member in played.learner.summary().members if member.failed]
    assert [(member.name, member.weight) for member in failed] == [("linear-sparse", 0)]
    played.play(120)
    assert not any(member.failed for member in played.learner.summary().members)
    assert played.rmse(100) < 3 * NOISE


def test_is_useful_at_once_on_results_for_which_it_issued_nothing():
    learner = learner_for("auto", PLANT)
    examples = [
        replace(example, forecast=np.nan, members={}, lower=np.nan, upper=np.nan) for example in clean().examples[:199]
    ]
    learner.rebuild(examples, 199)
    played = Run(learner, PLANT, examples, clean().issued[:200]).play()
    assert played.rmse(200, 210) < 4 * NOISE
    assert played.rmse(210) < 1.15 * clean().rmse(210)
    assert played.widths[200] > clean().widths[200]


def test_learns_from_labs_that_overlap():
    late = run("auto", Plant(PLANT.profiles, PLANT.labs, delay=8 * STEP))
    assert late.rmse(150) < 1.3 * NOISE


def test_rounding_in_the_profiles_is_not_amplified():
    rounding = 1 + 1e-15 * np.random.default_rng(0).normal(size=PLANT.profiles.shape)
    played = run("auto", PLANT.changed(profiles=PLANT.profiles * rounding))
    np.testing.assert_allclose(played.values, clean().values, rtol=1e-11)


def test_a_member_that_is_new_to_the_stored_results_has_to_earn_its_weight():
    # As after an upgrade. This one sees no dead time, so it is of little use here.
    examples = [
        replace(each, members={name: value for name, value in each.members.items() if name != "lssvm-present"})
        for each in clean().examples[:249]
    ]
    (learner := learner_for("auto", PLANT)).rebuild(examples, 249)
    played = Run(learner, PLANT, examples, clean().issued[:250]).play()
    assert played.rmse(250, 260) < 1.1 * clean().rmse(250, 260)
    assert played.rmse(260) < 1.05 * clean().rmse(260)


def test_an_input_that_begins_to_move_gets_its_gain_long_before_the_next_regular_fit():
    late = plant(160)
    late.profiles[:130, 3] = 0.0
    late.labs += 2 * late.profiles[:, 3, 0]
    assert run("process", late, until=158).learner.process.effects()[3].gain.value == pytest.approx(2, rel=0.1)


def test_the_process_model_leaves_out_an_idle_input_until_a_fit_finds_that_it_acts():
    wide = plant(530, inputs=8)
    wide.labs[270:] += wide.profiles[270:, 5, 0]
    played = run("process", wide, until=270)
    used = set(played.learner.models["process"].inputs.tolist())
    assert {0, 1} <= used
    assert 5 not in used
    assert {0, 1, 5} <= set(played.play().learner.models["process"].inputs.tolist())


@pytest.mark.parametrize("model", ["process", "lssvm"])
def test_a_weak_input_is_kept_beside_a_strong_one(model):
    wide = plant(400, inputs=8)
    noise = np.random.default_rng(1).normal(0, 0.03, 400)
    wide.labs = 50 + 2 * wide.profiles[:, 0, 0] + 0.05 * wide.profiles[:, 2:5, 0].sum(axis=1) + noise
    assert run(model, wide).rmse(300) < 2 * 0.03  # without the weak ones, it is three times the noise
