"""The window of recent inputs."""

from itertools import pairwise

import numpy as np
import pytest

from tagcast.streamer.inputs import InputWindow

LAGS = np.array([0, 10, 20, 40, 80, 160])


@pytest.mark.parametrize("seed", range(8))
def test_a_profile_holds_the_means_over_time_however_the_rows_are_spaced_and_cut(seed):
    random, window = np.random.default_rng(seed), InputWindow(("a", "b"))
    times = np.repeat(random.choice([10, 10, 5, 20, 7], 6), random.integers(1, 60, 6)).cumsum()
    values = random.normal(100, 1, (len(times), 2))
    held = values[times[1:].searchsorted(np.arange(-200, times[-1]), "right")]  # for each ms from -200 on
    for rows in filter(len, np.array_split(np.arange(len(times)), np.sort(random.integers(0, len(times), 20)))):
        window.extend({"time": times[rows], "value": values[rows], "lost": np.zeros((len(rows), 2), bool)})
        for row, profile in zip(rows, window.profiles(rows, LAGS), strict=True):
            ends = times[row] + 200 - (LAGS[1:] - LAGS[1])
            means = [held[start:end].mean(axis=0) for end, start in pairwise(ends)]
            np.testing.assert_allclose(profile.T, [values[row], *means], rtol=1e-12)
