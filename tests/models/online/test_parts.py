import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.models.online import lag_edges
from tagcast.models.online.tuned_lssvm import CompositeKernel, TunedLSSVM, _evidence_slope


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


def test_the_slope_of_the_evidence_matches_finite_differences():
    rows, times, target, weights = problem(30)

    def evidence(logs):
        kernel = CompositeKernel.of(logs)
        system = system_of(kernel, rows, times) + kernel.noise * np.eye(30)
        return -0.5 * (target @ np.linalg.solve(system, target) + np.linalg.slogdet(system)[1])

    logs = np.random.default_rng(1).normal(size=8)
    slope = _evidence_slope(CompositeKernel.of(logs), rows, np.abs(times[:, None] - times), target, weights)
    differences = [(evidence(logs + step) - evidence(logs - step)) / 2e-6 for step in 1e-6 * np.eye(8)]
    assert slope == pytest.approx(differences, rel=1e-3)


def test_a_machine_grown_sample_by_sample_equals_a_fresh_solve(monkeypatch):
    monkeypatch.setattr("tagcast.models.online.tuned_lssvm._OUTLIER", np.inf)
    rows, times, target, weights = problem(150)
    machine = TunedLSSVM(rows[:40], times[:40], target[:40], weights[:40], np.full(3, 0.2))
    for row in range(40, 140):
        machine.add(rows[row], times[row], target[row], 1.0)
    system = system_of(machine._kernel, rows, times)
    alpha = np.linalg.solve(system[:140, :140] + machine._kernel.noise * np.eye(140), target[:140])
    assert machine.predict(rows[140:], times[140:]) == pytest.approx(system[140:, :140] @ alpha, abs=1e-8)
