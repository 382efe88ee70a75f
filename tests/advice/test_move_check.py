"""What results say of a setpoint's slope does not depend on the moment at which a large move shows."""

import numpy as np
import pytest

from tagcast.control.move_check import MoveChecker

GAIN, ERROR = 2.0, 0.1


@pytest.mark.parametrize("early", [0, 1])  # its misses then lie within three results of each other
@pytest.mark.parametrize("seed", range(3))
def test_a_large_move_that_shows_early_does_not_flatten_the_slope(seed, early):
    doses = np.repeat([0, 0.1, 0, -0.1, 0, 0.1, 0.2, 0.1, 0.5, 0.5], 10)
    acting = doses.copy()
    acting[80 - early : 80] = 0.5
    expected = doses.copy()
    expected[80:82] = 0.24, 0.37  # the model spreads the move over three results, each of which looks plausible
    values = GAIN * acting + np.random.default_rng(seed).normal(0, 0.3 * ERROR, len(doses))
    checker = MoveChecker(values, GAIN * np.diff(expected)[:, None], np.array([0]), ERROR, bias_gain=0.3)
    (slope, _), *_ = checker.parabolas(expected[:, None], curvatures=np.array([0.1]))[0]
    assert slope == pytest.approx(GAIN, rel=0.2)
