import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.models.online import lag_edges
from tagcast.models.online.members.fixed_size import CENTRES, RECENT, FixedSizeLSSVM
from tagcast.models.online.members.tuning import CompositeKernel, _likelihood_slope, tune_kernel


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**8), st.integers(0, 10**9), st.integers(0, 10**10))
def test_lag_edges_rise_by_whole_cadences_and_reach_far_enough(cadence, delay, at_least):
    edges = lag_edges(cadence, delay, at_least)
    assert edges[:2].tolist() == [0, cadence]
    assert (np.diff(edges) > 0).all()
    assert not (edges % cadence).any()
    assert edges[-1] >= max(32 * cadence, 6 * delay, at_least)
    assert len(edges) <= 19


def problem(count):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, 3))
    return rows, np.arange(float(count)), np.sin(rows[:, 0]) + random.uniform(-0.05, 0.05, count), np.ones(count)


def system_of(kernel, rows, times):
    return kernel.parts(rows * kernel.stretch, np.abs(times[:, None] - times))[0]


def test_the_slope_of_the_likelihood_matches_finite_differences():
    rows, times, target, weights = problem(30)

    def likelihood(logs):
        kernel = CompositeKernel.of(logs)
        system = system_of(kernel, rows, times) + kernel.noise * np.eye(30)
        return -0.5 * (target @ np.linalg.solve(system, target) + np.linalg.slogdet(system)[1])

    logs = np.random.default_rng(1).normal(size=8)
    slope = _likelihood_slope(CompositeKernel.of(logs), rows, np.abs(times[:, None] - times), target, weights)
    differences = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-6 for step in 1e-6 * np.eye(8)]
    assert slope == pytest.approx(differences, rel=1e-3)


def grown(first, last):
    """A machine's forecasts for the ten samples after `last`, and those of the exact LS-SVM."""
    rows, times, target, weights = problem(last + 10)
    target += 0.3 * np.sin(times / 15)
    known = rows[:first], times[:first], target[:first], weights[:first]
    machine = FixedSizeLSSVM(kernel := tune_kernel(*known, np.full(3, 0.2)), *known, outlier=np.inf)
    for row in range(first, last):
        machine.add(rows[row], times[row], target[row], 1.0)
    system = system_of(kernel, rows, times)
    alpha = np.linalg.solve(system[:last, :last] + kernel.noise * np.eye(last), target[:last])
    return machine, machine.predict(rows[last:], times[last:]), system[last:, :last] @ alpha


@pytest.mark.parametrize("first", [6, RECENT - 4, RECENT])
def test_a_fixed_size_machine_is_exact_while_all_its_samples_are_recent(first):
    _, forecasts, exact = grown(first, RECENT)
    assert forecasts == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("first", [CENTRES, 300, 400])
def test_it_stays_close_to_the_exact_one_without_growing(first):
    machine, forecasts, exact = grown(first, 400)
    assert forecasts == pytest.approx(exact, abs=0.05)  # as much as the noise
    assert len(pickle.dumps(machine)) < 1.01 * len(pickle.dumps(grown(CENTRES, CENTRES)[0]))
