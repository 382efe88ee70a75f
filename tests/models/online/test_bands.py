"""The prediction interval and the chance of an off-spec result."""

from functools import cache

import numpy as np
import pytest

from tagcast.models.online import RETIRED_AFTER
from tagcast.models.online.band import Circumstances, ErrorBand
from tests.support.online import NOISE, STEP, Plant, learner_for, plant, run

PLANT = plant(260)
USUAL = Circumstances(forecast=1.0, spread=0.0, age=1.0)


@cache
def clean():
    return run("auto", PLANT)


def reaches(errors, unseen=0, circumstances=None):
    """How far below and above each forecast its band reached, with `unseen` results outstanding."""
    band, issued = ErrorBand(), []
    circumstances = circumstances or [USUAL] * len(errors)
    for row, now in enumerate(circumstances):
        if (late := row - 1 - unseen) >= 0:
            below, above = issued[late]
            missed = None if np.isnan(above) else not -below <= errors[late] <= above
            band.learn(errors[late], circumstances[late], unseen=min(unseen, late), missed=missed)
        issued.append((band.below * band.scale(now), band.above * band.scale(now)))
    return np.array(issued).T


def errors_of(kind, count=3000, seed=0):
    random = np.random.default_rng(seed)
    normal = random.normal(size=count)
    return {
        "normal": normal,
        "heavy tails": random.standard_t(3, count),
        "calm and rough spells": normal * np.where(np.arange(count) // 300 % 2, 5, 1),
        "overlapping": np.convolve(normal, np.ones(6), "same"),
        "improving": normal * (1 + 5 * np.exp(-np.arange(count) / 8)),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "unseen"), [("normal", 0), ("heavy tails", 0), ("calm and rough spells", 0), ("overlapping", 5)]
)
def test_covers_nine_in_ten_without_being_wide(kind, unseen):
    errors = errors_of(kind)
    below, above = reaches(errors, unseen)[:, 100:]
    assert 0.88 < np.mean((-below <= errors[100:]) & (errors[100:] <= above)) < 0.92
    assert (below + above).mean() < 3.7 * errors.std()


@pytest.mark.parametrize(("kind", "unseen"), [("improving", 0), ("overlapping", 5)])
def test_is_calibrated_on_short_records(kind, unseen):
    records = np.array([errors_of(kind, 120, seed) for seed in range(30)])
    below, above = np.stack([reaches(errors, unseen) for errors in records], axis=1)[:, :, 30:]
    errors = records[:, 30:]
    assert 0.87 < np.mean((-below <= errors) & (errors <= above)) < 0.94
    assert (below + above).mean() < 4 * errors.std()


def test_leans_to_the_side_of_the_large_errors():
    errors = np.random.default_rng(0).exponential(size=1500) - 1
    below, above = reaches(errors)[:, 500:]
    assert above.mean() > 1.5 * below.mean()
    assert 0.02 < np.mean(errors[500:] > above) < 0.08


def test_follows_errors_that_grow_with_the_level():
    random = np.random.default_rng(0)
    levels = random.uniform(1, 5, 1500)
    errors = levels * random.normal(size=1500)
    _, above = reaches(errors, circumstances=[USUAL._replace(forecast=level) for level in levels])[:, 500:]
    assert above[levels[500:] > 4].mean() > 2 * above[levels[500:] < 2].mean()


def test_opens_when_a_lab_that_never_moved_starts_to():
    assert reaches([1e-16] * 100 + [1.0, -1.0] * 10)[:, -1].min() > 1


def test_widens_far_from_what_was_learned_and_long_after_the_last_result():
    played, now = clean(), len(PLANT.labs) * STEP
    profiles = np.stack([PLANT.profiles[-1], 3 * PLANT.profiles[-1] + 4, PLANT.profiles[-1]])
    said = played.learner.predict(np.array([now, now, now + 50 * STEP]), profiles)
    usual, far, late = said.upper - said.lower
    assert far > 1.5 * usual
    assert late > 1.5 * usual


def test_a_lost_input_widens_the_band_by_what_it_is_worth():
    fresh = plant(400, seed=3)
    whole = clean().ask(fresh.profiles)
    idle, needed = fresh.profiles.copy(), fresh.profiles.copy()
    idle[:, 2] = needed[:, 0] = np.nan
    said = clean().ask(idle)
    assert np.mean(said.upper - said.lower) < 1.1 * np.mean(whole.upper - whole.lower)
    said = clean().ask(needed)
    assert 0.82 < np.mean((said.lower <= fresh.labs) & (fresh.labs <= said.upper)) < 0.97


def test_an_input_lost_for_good_is_retired_and_the_band_says_what_that_costs():
    broken = PLANT.changed()
    broken.profiles[130:230, 0] = np.nan
    played = run("auto", broken, until=131 + RETIRED_AFTER)
    assert played.learner.missing_for.tolist() == [RETIRED_AFTER, 0, 0, 0]
    assert played.learner.influence()[0] == 0
    assert np.ptp(played.ask(PLANT.profiles[-1] + np.arange(3)[:, None, None] * np.eye(4, 1)).value) < 1e-9
    played.play(230)
    assert played.coverage(130) > 0.83
    assert played.widths[130:].mean() < 4.5 * played.rmse(130)
    restarted = learner_for("auto", broken)
    restarted.rebuild(played.examples, played.learner.count)
    assert played.ask(PLANT.profiles, restarted).upper == pytest.approx(played.ask(PLANT.profiles).upper)
    assert played.play().rmse(235) < 0.5 * played.rmse(130, 230)


def test_an_outage_of_every_input_retires_none():
    broken = PLANT.changed()
    broken.profiles[60:80] = np.nan
    assert not run("linear", broken, until=81).learner.missing_for.any()


@pytest.mark.parametrize("spread", [0.0, 0.02])
def test_the_band_is_no_narrower_than_the_lab_can_tell(spread):
    played = run("auto", PLANT.changed(labs=(2 + spread * (PLANT.labs - 50)).round(1)), until=120)
    assert played.widths[2:].min() > 0.099
    assert played.widths[30:].mean() < 0.25


def test_the_band_spans_a_detection_limit():
    labs = np.maximum(PLANT.labs - 50.5, 0.3).round(3)
    labs[60:] = 0.3
    assert run("last-lab", PLANT.changed(labs=labs), until=100).widths[-1] >= 0.3 - 1e-9


def test_nothing_goes_below_zero_until_a_result_has():
    labs = np.exp(PLANT.labs - 50)
    labs[100] = -0.01
    played = run("auto", PLANT.changed(labs=labs), until=160)
    assert played.bounds[0, 2:101].min() == 0
    assert played.values[1:101].min() >= 0
    assert played.bounds[0, 101:].min() < 0


def test_nothing_leaves_the_labs_limits():
    played = run("auto", PLANT.changed(labs=PLANT.labs.clip(49, 51)), until=100, limits=(49, 51))
    said = played.ask(5 * PLANT.profiles)
    assert (said.lower.min(), said.upper.max()) == (49, 51)
    assert ((said.lower <= said.value) & (said.value <= said.upper) & (said.lower < said.upper)).all()


@pytest.mark.parametrize("spec", [(49, 51), (-np.inf, 50.5)])
def test_off_spec_is_a_calibrated_probability(spec):
    noisy = plant(900, seed=2)
    noisy.labs += 0.4 * np.random.default_rng(0).standard_t(5, 900)
    played = run("linear", noisy, spec=spec)
    chances = np.array([said.off_spec[0] for said in played.issued[50:]])
    off = ((noisy.labs < spec[0]) | (noisy.labs > spec[1]))[50:]
    for low, high in [(0, 0.1), (0.1, 0.4), (0.4, 0.8), (0.8, 1.01)]:
        group = (low <= chances) & (chances < high)
        expected = chances[group].mean()
        assert abs(off[group].mean() - expected) < 3 * np.sqrt(expected * (1 - expected) / group.sum())


def test_off_spec_agrees_with_the_band_and_with_what_is_possible():
    def asked(spec):
        return run("linear", PLANT, until=60, spec=spec).ask(PLANT.profiles[:1])

    said = asked(None)
    assert np.isnan(said.off_spec[0])
    assert asked((said.lower[0], said.upper[0])).off_spec[0] == pytest.approx(0.1, abs=1e-3)
    assert asked((0, np.inf)).off_spec[0] == 0


IMPURITY = Plant(PLANT.profiles, np.exp(1.5 * (PLANT.labs - 50)))


def test_the_log_transform_suits_an_impurity_and_answers_in_plant_units():
    logged, plain = (run("linear", IMPURITY, transform=transform) for transform in ("log", None))
    assert logged.rmse(60) < 0.5 * plain.rmse(60)
    assert 0.85 < logged.coverage(60) < 0.95
    assert np.median((logged.widths / logged.values)[60:]) < 5 * 1.5 * NOISE


def test_the_log_transform_takes_zero_and_negative_results():
    awkward = IMPURITY.changed()
    awkward.labs[[0, 40, 41]], awkward.labs[70] = 0.0, -0.02
    played = run("auto", awkward, until=160, transform="log")
    assert np.isfinite([played.values[2:], *played.bounds[:, 2:]]).all()
    assert np.median(np.abs(played.values / awkward.labs[:160].clip(1e-9) - 1)[100:]) < 2 * NOISE
    restarted = learner_for("auto", awkward, transform="log")
    restarted.rebuild(played.examples, played.learner.count)
    assert played.ask(PLANT.profiles, restarted).upper == pytest.approx(played.ask(PLANT.profiles).upper)
