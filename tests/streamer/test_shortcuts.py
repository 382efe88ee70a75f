"""The quick ways through the core give what the plain ways would."""

from itertools import pairwise

import numpy as np
import pytest

from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.status.novelty import Novelty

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


@pytest.mark.parametrize("seed", range(4))
def test_a_quick_look_for_novelty_agrees_with_the_full_one(seed):
    random = np.random.default_rng(seed)
    flow = random.gamma(2, size=300)
    seen = np.column_stack([flow + 1e6, 2 * flow + random.normal(0, 0.1, 300), np.full(300, 0.1)])
    novelty = Novelty(seen)
    rows = seen + random.normal(size=(300, 3)) * [0.3, 0.3, 1e-9] * (random.random((300, 3)) < 0.3)
    rows[:20, :2] += np.linspace(0, 20, 20)[:, None] * [1, 2]
    usual = np.array([novelty.is_usual(row[None]) for row in rows])
    novel = novelty.outside(rows).any(axis=1) | novelty.out_of_line(rows).any(axis=1)
    assert not (usual & novel).any()
    assert usual.sum() >= (~novel).sum() - 2
    assert 50 < novel.sum() < 250
