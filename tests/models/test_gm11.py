import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tagcast.errors import UserError
from tagcast.models import GM11, GreyLSSVM
from tagcast.models.papers.gm11 import posterior_grade

BASICITY = np.array([2.02, 2.01, 1.99, 1.98, 2.00, 2.01, 2.02, 2.04])
SERIES_MODELS = [GM11, GreyLSSVM, lambda: GreyLSSVM("literal")]


def test_reproduces_the_papers_table():
    grey = GM11().fit(BASICITY)
    assert (grey.a, grey.u) == pytest.approx((-0.00321882, 1.97811140), abs=1e-8)
    assert_allclose(grey.fitted, [2.02, 1.9878, 1.9942, 2.0006, 2.0071, 2.0136, 2.0201, 2.0266], atol=5e-5)
    assert_allclose(grey.forecast(3), [2.0331, 2.0397, 2.0462], atol=5e-5)
    assert (round(grey.c, 3), grey.p, grey.grade) == (0.689, 0.625, "unqualified")


@pytest.mark.parametrize("seed", range(10))
def test_equals_the_textbook_least_squares(seed):
    series = np.random.default_rng(seed).uniform(5, 15, 4 + seed)
    sums = np.cumsum(series)
    a, u = np.linalg.lstsq(np.column_stack([-(sums[1:] + sums[:-1]) / 2, np.ones(len(sums) - 1)]), series[1:])[0]
    curve = np.diff((series[0] - u / a) * np.exp(-a * np.arange(len(series) + 2)) + u / a)
    grey = GM11().fit(series)
    assert_allclose([grey.a, grey.u, *grey.fitted[1:], *grey.forecast(2)], [a, u, *curve], rtol=1e-8)


@pytest.mark.parametrize(
    ("c", "p", "grade"),
    [(0.35, 0.95, "good"), (0.36, 1, "qualified"), (0.1, 0.79, "just"), (0.65, 0.7, "just"), (0.66, 1, "unqualified")],
)
def test_the_worse_of_c_and_p_sets_the_grade(c, p, grade):
    assert posterior_grade(c, p) == grade


@pytest.mark.parametrize("model", [GM11, GreyLSSVM])
@pytest.mark.parametrize("value", [0.0, 0.1, -3.0, 1e12])
@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_constant_series_stays_constant(model, value, count):
    fit = model().fit([value] * count)
    assert_allclose([*fit.fitted, *fit.forecast(3)], value)


def test_a_constant_series_is_graded_good():
    grey = GM11().fit([0.1] * 7)
    assert (grey.a, grey.c, grey.p, grey.grade) == (0, 0, 1, "good")


def test_a_negative_series_mirrors_the_positive():
    assert_allclose(GM11().fit(-BASICITY).forecast(3), -GM11().fit(BASICITY).forecast(3))


@pytest.mark.parametrize("start", [0, -3, -7])
def test_a_line_through_zero_is_followed(start):
    assert GM11().fit(np.arange(8.0) + start).forecast(1)[0] == pytest.approx(8 + start, abs=0.2)


def test_a_jump_does_not_flip_the_forecasts_sign():
    assert 1 < GM11().fit([1, 1, 1, 1, 1, 1, 1, 10]).forecast(1)[0] < 10


def test_uneven_samples_recover_the_curve():
    times = np.array([0, 1, 1.5, 4, 4.2, 7, 11, 12])
    grey = GM11().fit(5 * np.exp(0.03 * times), 1.7e9 + 3600 * times)
    assert_allclose(grey.at(1.7e9 + 3600 * np.array([2, 14])), 5 * np.exp([0.06, 0.42]), rtol=1e-3)
    assert_allclose(grey.forecast(1), 5 * np.exp(0.03 * (12 + 12 / 7)), rtol=1e-3)


@pytest.mark.parametrize("model", SERIES_MODELS)
def test_even_times_change_nothing(model):
    timed = model().fit(BASICITY, 500 + 60 * np.arange(8))
    assert_allclose(timed.forecast(3), model().fit(BASICITY).forecast(3))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(0, 100)), min_size=1, max_size=12))
def test_any_series_gives_finite_numbers(samples):
    values, gaps = zip(*samples, strict=True)
    for model in SERIES_MODELS:
        for times in (None, np.cumsum(gaps)):
            fit = model().fit(values, times)
            assert np.isfinite([*fit.fitted, *fit.forecast(2)]).all()


@pytest.mark.parametrize("model", SERIES_MODELS)
@pytest.mark.parametrize(
    ("series", "times", "cause"),
    [
        ([], None, "at least one"),
        ([1, np.nan, 2], None, "missing"),
        (["a"], None, "numbers"),
        ([[1, 2], [3, 4]], None, "flat"),
        ([1, 2, 3], [0, 1], "3 values but 2"),
        ([1, 2, 3], [0, 2, 1], "in order"),
    ],
)
def test_bad_input_names_its_cause(model, series, times, cause):
    with pytest.raises(UserError, match=cause):
        model().fit(series, times)
