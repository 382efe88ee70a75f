import math
from itertools import pairwise

import numpy as np
import pytest

from tagcast.errors import UserError
from tagcast.simulator import FAULTS, Converter, Sinter, static_balance
from tagcast.simulator.converter import Conditions, oxygen_needed
from tagcast.simulator.sinter import LIME_GAIN, oxides, strength
from tagcast.times import DAY, HOUR, MINUTE

both = pytest.mark.parametrize("kind", [Sinter, Converter])


def by_tag(samples):
    found = {}
    for sample in samples:
        found.setdefault(sample.tag, []).append((sample.time, str(sample.value)))
    return {tag: sorted(entries) for tag, entries in found.items()}


def entries(series):
    return list(zip(series.times.tolist(), series.labels or map(str, series.values.tolist()), strict=True))


def follow(plant, minutes, lab="basicity"):
    return np.array([plant.step() and plant.truth()[lab] for _ in range(minutes)])


@both
def test_the_seed_decides_everything(kind):
    first, again, other = (by_tag(plant.run(plant.now + DAY)) for plant in (kind(3), kind(3), kind(4)))
    assert first == again != other


@both
def test_a_record_and_the_steps_after_it_are_one_unbroken_run(kind):
    whole, cut = kind(2, ["all"]), kind(2, ["all"])
    end = whole.now + 4 * DAY
    record = cut.record(3)
    assert all((s.arrived <= record.rows[-1]).all() for s in record.series.values() if s.arrived is not None)
    rest = by_tag(cut.run(end))
    assert {tag: sorted(entries(s) + rest[tag]) for tag, s in record.series.items()} == by_tag(whole.run(end))


@both
def test_a_lab_follows_the_inputs_of_the_first_row_at_or_after_its_arrival(kind):
    record, plant = kind(5).record(3), kind(5)
    seen = 0
    for row in record.rows:
        samples = plant.step()
        roles = [plant.tags[sample.tag].role[:3] for sample in samples]
        assert roles == sorted(roles, key=["inp", "lab", "hea"].index)
        for sample, role in zip(samples, roles, strict=True):
            series = record.series[sample.tag]
            if role == "lab":
                arrival = series.arrived[np.searchsorted(series.times, sample.time)]
                assert sample.time < row == record.rows[np.searchsorted(record.rows, arrival)]
                seen += 1
            else:
                assert sample.time == row
    assert seen > 40


@pytest.mark.parametrize(("kind", "tag", "value"), [(Sinter, "lime_pct", 11.0), (Converter, "scrap", 50.0)])
def test_a_control_move_shifts_no_disturbance(kind, tag, value):
    left, moved = kind(1, ["all"]), kind(1, ["all"])
    moved.write(tag, value)
    a, b = left.record(6).series, moved.record(6).series
    for name, info in left.tags.items():
        assert a[name].times.tolist() == b[name].times.tolist()
        if info.role == "input" and not info.writable:
            assert entries(a[name]) == entries(b[name])
    assert np.nanmin(b[tag].values) == np.nanmax(b[tag].values) == value


@pytest.mark.parametrize(
    ("tag", "value"), [("ore_sio2", 5), ("basicity", 2), ("no", 1), ("lime_pct", 99), ("lime_pct", math.nan)]
)
def test_only_setpoints_take_writes_and_only_within_limits(tag, value):
    plant = Sinter()
    with pytest.raises(UserError, match=tag):
        plant.write(tag, value)
    assert plant.step() == Sinter().step()


def test_basicity_follows_lime_from_90_to_180_minutes_after_dosing():
    left, moved = Sinter(operator=False), Sinter(operator=False)
    for plant in (left, moved):
        plant.record(0.1)
    moved.write("lime_pct", 10.5)
    response = follow(moved, 240) - follow(left, 240)
    assert not response[:91].any()
    assert response[91] > 0
    assert response[135] == pytest.approx(response[-1] / 2, rel=0.06)
    assert response[180:] == pytest.approx(LIME_GAIN, rel=0.15)


def test_the_usual_blend_by_the_mass_balance():
    assert oxides(9.5, 4.0, 2.0, 5.2) == pytest.approx((1.73 + 8.075 + 0.016, 4.498 + 0.19 + 0.24))


def strength_with(**changes):
    usual = {"coal": 4, "feo": 8, "water": 7.2, "best_water": 7.2, "temp": 60, "depth": 700, "speed": 2.2}
    return strength(**usual | changes, basicity=2)


@pytest.mark.parametrize(("name", "low", "high"), [("coal", 3, 5.5), ("water", 5.5, 9), ("depth", 400, 900)])
def test_strength_peaks_between_too_little_and_too_much(name, low, high):
    assert strength_with() > max(strength_with(**{name: low}), strength_with(**{name: high}))


def test_strength_collapses_when_the_strand_outruns_the_flame_front():
    slow, usual, fast = (strength_with(speed=speed) for speed in (1.4, 2.2, 3.0))
    assert usual - fast > 2 * (slow - usual) > 0


def test_sinter_labs_keep_their_timetable_and_the_operator_holds_the_target():
    series = Sinter(7).record(20).series
    basicity, tumbler = series["basicity"], series["tumbler"]
    delays = basicity.arrived - basicity.times
    assert (delays.min(), delays.max()) == (40 * MINUTE, 60 * MINUTE)
    assert np.diff(basicity.times).mean() == pytest.approx(2 * HOUR, rel=0.02)
    assert set(tumbler.arrived - tumbler.times) == {12 * HOUR}
    assert basicity.values.mean() == pytest.approx(2.0, abs=0.02)
    assert len(set(series["lime_pct"].values)) > 20


def test_the_oxidation_balance_of_a_simple_heat():
    charge = dict.fromkeys(["metal_mn", "metal_p", "scrap", "lime", "dolomite", "ore", "target_carbon"], 0.0)
    charge |= {"metal_weight": 100, "metal_temp": 1400, "metal_c": 4.0, "metal_si": 0.5, "target_temp": 1600}
    conditions = Conditions(post_combustion=0.1, slag_iron=0, efficiency=0.9)
    assert oxygen_needed(charge, conditions) == pytest.approx((3600 * 0.933 + 400 * 1.866 + 500 * 0.798) / 0.9)


@pytest.mark.parametrize(("tag", "less", "more"), [("target_carbon", 0.3, 0.04), ("scrap", 35, 60), ("ore", 2, 0)])
def test_converter_setpoints_move_the_oxygen(tag, less, more):
    def mean_oxygen(value):
        plant = Converter()
        plant.write(tag, value)
        return follow(plant, 50, "oxygen").mean()

    assert mean_oxygen(more) > mean_oxygen(less) + 100


def test_results_name_their_heat_and_some_overtake_others():
    plant = Converter()
    samples = list(plant.run(plant.now + 5 * DAY))
    charged = {sample.value: sample.time for sample in samples if sample.tag == "heat"}
    results = [(before, sample) for before, sample in pairwise(samples) if sample.tag == "oxygen"]
    for before, result in results:
        assert before[:3] == ("oxygen_heat", charged[result.heat], result.heat)
        assert result.time == before.time
    assert 0 < sum(a.time > b.time for (_, a), (_, b) in pairwise(results)) < len(results) / 5


def test_the_static_balance_is_a_fair_rival():
    plant = Converter(11)
    errors = [static_balance({s.tag: s.value for s in plant.step()}) - plant.truth()["oxygen"] for _ in range(3000)]
    assert abs(np.mean(errors)) < 75
    assert np.std(errors) < 300  # against a spread of about 850 in the oxygen itself


@pytest.fixture(scope="module")
def clean():
    return Sinter(operator=False).record(14)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_does_what_it_says_and_nothing_else(fault, clean):
    good, bad = clean.series, Sinter(faults=[fault], operator=False).record(14).series
    inputs = [tag for tag, series in good.items() if series.arrived is None]
    was, now = (np.array([series[tag].values for tag in inputs]) for series in (good, bad))
    changed = was != now
    lab, spoilt = good["basicity"], bad["basicity"]
    assert changed.any() != ("lab" in fault)
    if fault == "stuck":
        assert (now[:, 1:] == now[:, :-1])[changed[:, 1:]].all()
    elif fault == "spike":
        assert (abs(now / was - 1)[changed] > 0.5).all()
    elif fault == "bad-quality":
        assert np.isnan(now[changed]).all()
    elif fault == "stop":
        stopped = clean.rows[bad["strand_speed"].values == 0]
        assert set(lab.times) - set(spoilt.times) == set(lab.times) & set(stopped) != set()
    elif fault == "lab-typo":
        assert set(np.round(spoilt.values / lab.values, 3)) - {0.1, 10} == {1}
        assert (spoilt.values != lab.values).any()
    elif fault == "late-lab":
        assert (spoilt.arrived - spoilt.times).max() > 2 * HOUR
    else:
        assert set(entries(spoilt)) < set(entries(lab))
    if fault in ("stuck", "spike", "bad-quality"):
        assert entries(spoilt) == entries(lab)


def test_a_stopped_converter_makes_no_heats():
    gaps = [np.diff(Converter(faults=faults).record(20).rows).max() for faults in ([], ["stop"])]
    assert gaps[0] < HOUR < gaps[1]


def test_an_unknown_fault_is_named_with_the_choices():
    with pytest.raises(UserError, match=r"'fire'.*stuck"):
        Sinter(faults=["fire"])
