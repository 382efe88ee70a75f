"""Saved fitted numbers change nothing but the time that a restart takes."""

from concurrent.futures import Future
from dataclasses import replace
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
    saved = played.learner.fitted()
    played.play(56 + behind)
    fits.clear()
    restarted = learner_for("auto", PLANT, **options)
    restarted.rebuild(played.examples, played.learner.count, fitted=saved)
    assert not fits
    resumed = Run(restarted, PLANT, list(played.examples), list(played.issued)).play()
    np.testing.assert_allclose(resumed.bounds, played.play().bounds, rtol=1e-12)


@pytest.mark.parametrize("change", ["corrected", "rejected", "new input values", "reset", "settings", "damaged", "cut"])
def test_they_are_ignored_once_they_no_longer_belong(change, fits):
    played = run("linear", PLANT, until=56)
    saved, examples, options, resets = played.learner.fitted(), list(played.examples), {}, []
    match change:
        case "corrected":
            examples[20] = replace(examples[20], value=51.0)
        case "rejected":
            del examples[-1]
        case "new input values":
            examples[35] = replace(examples[35], profile=np.nan_to_num(examples[35].profile))
        case "reset":
            resets = [examples[50].sampled]
        case "settings":
            options = {"keep_inputs": 1}
        case "damaged":
            saved = saved[:-9] + bytes([saved[-9] ^ 1]) + saved[-8:]
        case "cut":
            saved = saved[:100]
    fits.clear()
    given, plain = learner_for("linear", PLANT, **options), learner_for("linear", PLANT, **options)
    given.rebuild(examples, len(examples), resets, saved)
    assert fits
    plain.rebuild(examples, len(examples), resets)
    np.testing.assert_array_equal(played.ask(PLANT.profiles, given).upper, played.ask(PLANT.profiles, plain).upper)


def test_there_are_none_for_a_users_regressor_or_during_a_fit():
    assert run(Ridge(), PLANT, until=20).learner.fitted() is None
    never_ready = SimpleNamespace(waits=False, late=0, submit=lambda *_: Future())
    assert run("linear", PLANT, until=17, fitter=never_ready).learner.fitted() is None


def test_a_finished_fit_that_has_yet_to_take_over_is_among_them(fits):
    played, restarted = run("auto", PLANT, until=17), learner_for("auto", PLANT)
    fits.clear()
    restarted.rebuild(played.examples, 16, fitted=played.learner.fitted())
    assert not fits
    resumed = Run(restarted, PLANT, list(played.examples), list(played.issued)).play(30)
    np.testing.assert_allclose(resumed.values, played.play(30).values, rtol=1e-12)
