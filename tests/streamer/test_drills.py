"""Things go wrong in a simulated plant whose true quality is known. No wrong number may stay marked good."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.signal import lfilter

from tagcast.config import SensorConfig, Tag
from tagcast.events import Record, Series
from tagcast.replay import backtest
from tagcast.times import MINUTE
from tests.support.plant import START

WRONG = 3  # half-widths of the band, from the truth
RESULTS_BEFORE = 240  # the fault


@dataclass(frozen=True)
class Mixer:
    """The quality follows the inputs a, b and c after a dead time. The others are idle."""

    seed: int
    minutes: int  # between rows
    lab_every: int  # rows
    idle: int

    @property
    def fault_row(self):
        return RESULTS_BEFORE * self.lab_every

    def draw(self, results_after=24):
        """The inputs by name, the true quality, and what the lab would find at each row."""
        random, rows = np.random.default_rng(self.seed), self.fault_row + results_after * self.lab_every
        kept = np.exp(-1 / (2 * self.lab_every))
        moves = lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=(3 + self.idle, rows)))
        names = ["a", "b", "c", *(f"idle{number}" for number in range(self.idle))]
        levels = np.array([50, 120, 70, *[20] * self.idle])[:, None]
        inputs = dict(zip(names, levels + 5 * moves + random.normal(0, 0.05, moves.shape), strict=True))
        truth = 2 + np.roll([0.1, 0.05, -0.04] @ moves[:3], self.lab_every // 4)
        return inputs, truth, truth + random.normal(0, 0.01, rows)

    def replay(self, inputs, labs, limits=None):
        times = START + np.arange(len(labs)) * self.minutes * MINUTE
        series = {name: Series(times[~np.isnan(each)], each[~np.isnan(each)]) for name, each in inputs.items()}
        series["lab"] = Series(times[:: self.lab_every], labs[:: self.lab_every])
        delay = self.lab_every // 2 * self.minutes
        config = SensorConfig(lab="lab", lab_stamp="sampled", lab_delay=f"{delay}min", inputs=list(inputs))
        columns = backtest("lab", config, Record(series, times), {"lab": Tag(limits=limits)}).columns()
        return columns | {"good": columns["status"] == 0}

    def wrong_minutes(self, issued, truth, grace_rows=0):
        wrong = issued["good"] & (abs(issued["value"] - truth) > WRONG * (issued["upper"] - issued["lower"]) / 2)
        return wrong[self.fault_row + grace_rows :].sum() * self.minutes


@pytest.fixture(params=[Mixer(11, 5, 24, 1), Mixer(12, 2, 30, 6), Mixer(13, 15, 8, 2)], ids=str)
def plant(request):
    return request.param


def noise(values):
    return np.random.default_rng(1).normal(0, 0.05, len(values))


FAULTS = {
    "another unit": lambda a, c: (a * 1.8 + 32, c),
    "another range": lambda a, c: (a * 1.2, c),
    "swapped": lambda a, c: (c, a),
    "stuck but for its noise": lambda a, c: (a[0] + noise(a), c),
    "failed to zero": lambda a, c: (abs(noise(a)), c),
}


def test_a_sound_plant_is_good_nearly_always(plant):
    inputs, _, labs = plant.draw()
    assert plant.replay(inputs, labs)["good"][plant.fault_row // 3 :].mean() >= 0.98


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_input_that_matters_is_named_and_leaves_no_wrong_number_good(plant, fault):
    (inputs, truth, labs), after = plant.draw(), slice(plant.fault_row, None)
    inputs["a"][after], inputs["c"][after] = FAULTS[fault](inputs["a"][after].copy(), inputs["c"][after].copy())
    issued = plant.replay(inputs, labs)
    assert plant.wrong_minutes(issued, truth) <= 30
    assert "a" in {tag for reasons in issued["reasons"][after] for reason in reasons for tag in reason.tags}


@pytest.mark.parametrize("first_is_real", [True, False])
def test_steps_become_an_inputs_habit_only_once_results_have_borne_one_out(first_is_real):
    plant = Mixer(11, 5, 24, 1)
    (inputs, _, labs), rows = plant.draw(60), np.arange(300 * plant.lab_every)
    first, second = (rows >= result * plant.lab_every for result in (160, 280))
    inputs["a"] += 9 * first - 9 * second
    labs += 0.02 * np.roll(9 * first * first_is_real - 9 * second, plant.lab_every // 4) * first
    good = plant.replay(inputs, labs)["good"]
    assert (good[first.argmax()], good[second.argmax()]) == (False, first_is_real)


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_an_idle_input_that_is_retired_or_off_is_no_reason_for_doubt(plant, value):
    inputs, _, labs = plant.draw(60)
    inputs["idle0"][plant.fault_row :] = value
    assert plant.replay(inputs, labs)["good"][plant.fault_row :].mean() >= 0.9


@pytest.mark.parametrize("factor", [1.2, np.nan])
def test_good_returns_once_the_models_have_learned_an_inputs_new_range_or_to_do_without_it(plant, factor):
    inputs, truth, labs = plant.draw(120)
    inputs["a"][plant.fault_row :] *= factor
    issued, late = plant.replay(inputs, labs), slice(-36 * plant.lab_every, None)
    assert issued["good"][late].mean() >= 0.9
    assert ((issued["lower"] <= truth) & (truth <= issued["upper"]))[late].mean() >= 0.8


def test_results_outside_the_limits_are_evidence_though_they_are_held(plant):
    inputs, truth, labs = plant.draw()
    for each in (truth, labs):
        each[plant.fault_row :] += 1.2
    assert plant.wrong_minutes(plant.replay(inputs, labs, (1.0, 2.6)), truth, grace_rows=plant.lab_every) == 0


def test_a_coarse_lab_never_gives_a_band_of_no_width(plant):
    inputs, _, labs = plant.draw()
    issued = plant.replay(inputs, (2 + (labs - 2) / 8).round(1))
    assert (issued["upper"] - issued["lower"])[issued["good"]].min() > 0.01


def test_no_bound_is_negative_while_no_result_has_been(plant):
    inputs, _, labs = plant.draw()
    issued = plant.replay(inputs, np.exp(10 * (labs - 2)))
    assert (np.nanmin(issued["lower"]) >= 0, issued["good"].mean() > 0.5) == (True, True)
