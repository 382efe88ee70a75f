"""Saved fitted numbers change nothing but the time that a restart takes."""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tagcast.models.online import KnownEffect, member
from tests.support.online import Run, learner_for, plant, run

PLANT = plant(80)
PLANT.profiles[30:45, 1] = np.nan


@pytest.fixture
def fits(monkeypatch):
    started, fit = [], member.fit_and_probe
    monkeypatch.setattr(member, "fit_and_probe", lambda *args: started.append(1) or fit(*args))
    return started


@pytest.mark.parametrize("behind", [0, 3])
@pytest.mark.parametrize(
    "options", [{}, {"transform": "log", "known": {0: KnownEffect(gain=(0.5, 2), dead_time=3500)}}]
)
def test_a_learner_goes_on_from_them_as_if_it_had_never_stopped(options, behind, fits):
    played = run("auto", PLANT, until=56, **options)
    saved = played.learner.fitted(range(played.learner.count))
    fits.clear()
    played.play(56 + behind)
    due_since = len(fits)
    fits.clear()
    restarted = learner_for("auto", PLANT, **options)
    assert restarted.resume(saved, range(played.learner.count), played.learner.count)
    for example in played.examples[restarted.count :]:
        restarted.learn(example)
    assert len(fits) == due_since  # none is repeated from before they were saved
    resumed = Run(restarted, PLANT, list(played.examples), list(played.issued)).play()
    np.testing.assert_allclose(resumed.bounds, played.play().bounds, rtol=1e-12)


@pytest.mark.parametrize("change", ["changed", "rejected", "reset", "settings", "damaged", "cut"])
def test_they_are_refused_once_they_no_longer_belong(change):
    played, options, resets = run("linear", PLANT, until=56), {}, []
    saved = played.learner.fitted(fingerprints := list(range(played.learner.count)))
    assert learner_for("linear", PLANT).resume(saved, fingerprints, len(fingerprints))
    match change:
        case "changed":
            fingerprints[20] = -1
        case "rejected":
            del fingerprints[-1]
        case "reset":
            resets = [played.examples[50].sampled]
        case "settings":
            options = {"keep_inputs": 1}
        case "damaged":
            saved = saved[:-9] + bytes([saved[-9] ^ 1]) + saved[-8:]
        case "cut":
            saved = saved[:100]
    fresh = learner_for("linear", PLANT, **options)
    assert not fresh.resume(saved, fingerprints, len(fingerprints), resets)
    assert fresh.count == len(fresh.training_set) == 0


def test_there_are_none_for_a_users_regressor_or_during_a_fit():
    assert run(Ridge(), PLANT, until=20).learner.fitted([]) is None
    never_ready = SimpleNamespace(waits=False, late=0, submit=lambda *_: Future())
    assert run("linear", PLANT, until=17, fitter=never_ready).learner.fitted([]) is None


def test_a_finished_fit_that_has_yet_to_take_over_is_among_them(fits):
    played, restarted = run("auto", PLANT, until=17), learner_for("auto", PLANT)
    fits.clear()
    assert restarted.resume(played.learner.fitted(range(16)), range(16), 16)
    assert not fits
    resumed = Run(restarted, PLANT, list(played.examples), list(played.issued)).play(30)
    np.testing.assert_allclose(resumed.values, played.play(30).values, rtol=1e-12)
