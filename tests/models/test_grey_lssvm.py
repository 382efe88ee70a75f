import numpy as np
import pytest

from examples.paper_tables import BASICITY, print_degrees, print_fits
from tagcast.errors import UserError
from tagcast.models import GM11, GreyLSSVM


def test_fits_the_table_as_well_as_the_paper_and_extrapolates():
    model = GreyLSSVM().fit(BASICITY)
    assert np.abs(model.fitted / BASICITY - 1).mean() <= 0.00052
    assert np.abs(model.forecast(5) - 2.05).max() < 0.03
    assert model.forecast(30)[-1] == pytest.approx(model.grey.forecast(30)[-1], abs=0.01)


def test_both_halves_count():
    steps = np.arange(60)
    series = 10 * np.exp(0.02 * steps) + np.sin(steps / 2) + np.random.default_rng(0).normal(0, 0.02, 60)

    def error(model):
        return np.mean([abs(model.fit(series[:end]).forecast(1)[0] - series[end]) for end in range(30, 60)])

    assert error(GreyLSSVM()) < 0.25 * error(GM11())  # the LS-SVM follows the wave
    assert GreyLSSVM().fit(series).forecast(30)[-1] == pytest.approx(
        10 * np.exp(0.02 * 89), rel=0.05
    )  # grey, the trend


def test_the_literal_form_fits_but_cannot_see_far():
    model = GreyLSSVM("literal").fit(BASICITY)
    assert np.abs(model.fitted / BASICITY - 1).mean() < 0.003
    assert abs(model.forecast(60)[-1] - 2) > 1


def test_refuses_an_unknown_form_and_an_overlong_series():
    with pytest.raises(UserError, match="literal"):
        GreyLSSVM("paper")
    with pytest.raises(UserError, match="2000 at most"):
        GreyLSSVM().fit(np.ones(2001))


def test_the_example_prints_both_tables(capsys):
    print_fits()
    print_degrees()
    printed = capsys.readouterr().out
    assert all(figure in printed for figure in ("0.444%", "0.052%", "2.0331", "0.7083"))
