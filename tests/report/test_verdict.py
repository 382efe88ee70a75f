import math

import numpy as np
import pytest
from scipy.signal import lfilter

from tagcast.events import Issued, LabResult
from tagcast.models.insight.error_ratio import ratio_range
from tagcast.models.insight.labs_only import labs_only_forecasts
from tagcast.replay import backtest
from tagcast.report.findings.verdict import judge
from tests.support.planted import NO_SIGNAL, config_for, without_signal

NOISE = np.random.default_rng(0).normal(size=300)


def results(values, forecasts, delay=1):
    """A sample every ten ticks, each with the forecast and the last lab of its time."""
    made = []
    for place, (value, forecast) in enumerate(zip(values, forecasts, strict=True)):
        last = [each.value for each in made if each.arrived <= 10 * place][-1:] or [math.nan]
        issued = {0: Issued(forecast, forecast - 1, forecast + 1, last[0])}
        made.append(LabResult(10 * place, 10 * place + delay, value, state="learned", issued=issued))
    return made


@pytest.mark.parametrize(
    ("samples", "explained", "kind", "words"),
    [
        (300, 0.5, "inputs-help", "Over 299 lab results, its error is 50% lower than that of the best forecast from"),
        (300, -0.5, "worse", "49% higher than"),
        (300, -2, "worse", "3.0 times that of"),
        (300, 0, "labs-only", "1% lower"),
        (300, 1, "inputs-help", "100% lower"),
        (30, 0.9, "too-few", "29 lab results could be compared"),
        (0, 1, "too-few", "0 lab results"),
    ],
)
def test_the_verdict_in_words(samples, explained, kind, words):
    verdict = judge(results(5 + NOISE[:samples], 5 + explained * NOISE[:samples]))
    assert verdict.kind == kind
    assert words in verdict.sentence


def test_an_average_that_beats_a_noisy_last_lab_gets_no_credit():
    verdict = judge(results(5 + NOISE, [5] * 300))
    assert verdict.score.ratio < 0.75
    assert (verdict.kind, verdict.labs_only_error) == ("labs-only", pytest.approx(NOISE.std(), rel=0.03))


@pytest.mark.parametrize("kind", NO_SIGNAL)
def test_a_sensor_on_inputs_without_signal_is_told_so(kind):
    record = without_signal(kind, seed=0, results=200)
    assert judge(backtest("y", config_for(record), record).results).kind == "labs-only"


def test_the_labs_only_forecasts_see_no_result_before_it_arrives():
    known = np.maximum(np.arange(300) - 4, 0)
    changed = np.concatenate([NOISE[:200], 9 * NOISE[200:]])
    before, after = labs_only_forecasts(NOISE, known), labs_only_forecasts(changed, known)
    np.testing.assert_array_equal(before[:205], after[:205])
    assert (before[205] != after[205]).all()


def test_a_late_lab_handicaps_both_sides_alike():
    walk = np.cumsum(NOISE)
    prompt, late = (judge(results(walk, walk, delay)) for delay in (1, 85))
    assert late.labs_only_error > 2.5 * prompt.labs_only_error


def test_each_grade_has_its_own_level():
    given = results(NOISE + np.arange(300) // 7 % 2 * 100, np.arange(300) // 7 % 2 * 100)
    for result in given:
        result.grade = float(result.value > 50)
    given[7].issued = {}
    assert judge(given).kind == "labs-only"


@pytest.mark.parametrize(("samples", "memory"), [(30, 0), (100, 0.5), (600, 0.9)])
def test_chance_is_seldom_called_better(samples, memory):
    """Two equally good forecasters, whose errors linger from one result to the next."""
    errors = lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=(200, 2, samples)))
    assert sum(ratio_range(*pair)[1] < 1 for pair in errors) <= 10


def test_a_gain_that_rests_on_one_sample_could_be_chance():
    upset = 20 * (np.arange(100) == 40)
    verdict = judge(results(NOISE[:100] + upset, upset))
    assert verdict.ratio < 0.6
    assert (verdict.kind, "could be chance" in verdict.sentence) == ("labs-only", True)


def test_a_lab_that_never_changes_cannot_be_beaten():
    assert judge(results([5] * 40, [5.1] * 40)).kind == "worse"
    assert judge(results([5] * 40, [5] * 40)).kind == "labs-only"


def test_only_learned_results_with_a_forecast_count():
    given = results(NOISE[:42], [0.1] * 41 + [math.nan])
    given[5].state = "held"
    assert judge(given).score.samples == 39


def test_a_result_that_was_held_and_later_believed_is_a_last_lab_from_its_arrival():
    values = NOISE + 30 * (np.arange(300) >= 100)
    given = results(values, values)
    for result in given[101:103]:
        result.issued = {0: result.issued[0]._replace(last_lab=values[99])}
    assert judge(given).score.last_lab_error == pytest.approx(np.sqrt(np.mean(np.diff(values) ** 2)))
