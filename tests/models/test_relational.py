import numpy as np
import pytest
from numpy.testing import assert_allclose

from tagcast.errors import UserError
from tagcast.models.relational import absolute_degrees, pointwise_degrees, rank_inputs


def test_the_papers_degrees_from_series():
    lab = 2 * (1 + np.array([0, 0.04, -0.04, 0.2]))
    images = np.array([[0, 0.074, 0.521, 0.28], [0, 0.02, 0.08, -0.4], [0, 0.16, 0.01, 0.04], [0, 0, -0.1, -1]])
    inputs = (1 + images.T) * [700, 1.5, 7, 60]
    assert_allclose(absolute_degrees(inputs, lab), [0.7429, 0.8571, 0.9348, 0.7083], atol=5e-5)
    assert rank_inputs(inputs, lab, degree="absolute").tolist() == [2, 1, 0, 3]


def test_series_from_zero_have_a_degree():
    degrees = absolute_degrees([[0, 0], [0, 10], [0, 20]], [0, 1, 2])
    assert 0.5 <= degrees[0] < degrees[1] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_planted_inputs_first_whatever_their_units_and_sign(seed):
    x = np.random.default_rng(seed).normal(size=(400, 6))
    lab = 2 * x[:, 4] - 3 * x[:, 1]
    x[:, 0] = 7
    plant = x * [1, 1e-3, 50, 1, 1e4, 1] + 900
    assert_allclose(pointwise_degrees(plant, lab), pointwise_degrees(x, lab), rtol=1e-6)
    assert rank_inputs(plant, lab)[[0, 1, -1]].tolist() == [1, 4, 0]
    assert rank_inputs(plant, lab, drop=4).tolist() == [1, 4]
    assert rank_inputs(plant, lab, drop=99).tolist() == [1]


@pytest.mark.parametrize(("inputs", "cause"), [([[1], [2]], "3 rows"), ([[1], [np.nan], [2]], "missing")])
def test_bad_inputs_name_their_cause(inputs, cause):
    with pytest.raises(UserError, match=cause):
        rank_inputs(inputs, [1, 2, 3])
