import math

import numpy as np
import pytest
from scipy.signal import lfilter

from tagcast.events import Issued, LabResult
from tagcast.report.verdict import judge


def results(errors, last_lab_errors):
    return [
        LabResult(place, place, 5.0, state="learned", issued={0: Issued(5 - ours, 1.0, 5 - theirs, {})})
        for place, (ours, theirs) in enumerate(zip(errors, last_lab_errors, strict=True))
    ]


@pytest.mark.parametrize(
    ("samples", "ratio", "kind", "words"),
    [
        (300, 0.5, "better", "Over 300 lab results, its error is 50% lower than that of repeating the last lab."),
        (300, 1.5, "worse", "50% higher than"),
        (300, 3, "worse", "3.0 times that of"),
        (300, 1, "same", "the same as"),
        (300, 0.99, "same", "1% lower"),
        (300, 0, "better", "100% lower"),
        (29, 0.1, "unknown", "29 lab results could be compared"),
        (0, 1, "unknown", "0 lab results"),
    ],
)
def test_the_verdict_in_words(samples, ratio, kind, words):
    errors = np.random.default_rng(0).normal(size=samples)
    verdict = judge(results(ratio * errors, errors))
    assert verdict.kind == kind
    assert words in verdict.sentence


@pytest.mark.parametrize(("samples", "memory"), [(30, 0), (100, 0.5), (600, 0.9)])
def test_chance_is_seldom_called_better(samples, memory):
    """Two equally good forecasters, whose errors linger from one result to the next."""
    random = np.random.default_rng(1)
    kinds = [judge(results(*lfilter([1], [1, -memory], random.normal(size=(2, samples))))).kind for _ in range(200)]
    assert kinds.count("better") <= 10


def test_a_gain_that_rests_on_one_sample_could_be_chance():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 100))
    theirs[40] = 20
    verdict = judge(results(ours, theirs))
    assert verdict.score.ratio < 0.6
    assert (verdict.kind, "could be chance" in verdict.sentence) == ("same", True)


def test_one_early_miss_does_not_hide_a_clear_gain():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 50)) * [[0.02], [1]]
    ours[0] = theirs[0] = 1.5
    assert judge(results(ours, theirs)).kind == "better"


def test_a_lab_that_never_changes_cannot_be_beaten():
    assert judge(results([0.1] * 40, [0] * 40)).kind == "worse"
    assert judge(results([0] * 40, [0] * 40)).kind == "same"


def test_only_learned_results_with_a_forecast_count():
    given = results([0.1] * 40 + [math.nan], [1] * 41)
    given[0].state = "held"
    assert judge(given).score.samples == 39
