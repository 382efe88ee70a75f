"""The estimate of what a sensor is worth."""

import math

import numpy as np
import pytest

from tagcast.report.findings.ranking import main_drivers
from tagcast.report.findings.verdict import judge
from tagcast.report.findings.worth import estimate_worth, worth_sentence
from tagcast.streamer import Curve, GradeGains, InputGain
from tests.report.test_verdict import results

SEEN, UNSEEN = np.random.default_rng(0).normal(size=(2, 1500))
# The quality has a spread of 1 about 80, and the forecast leaves 0.6 of it.
VALUES = 80 + 0.8 * SEEN + 0.6 * UNSEEN
RESULTS = results(VALUES, 80 + 0.8 * SEEN)
VERDICT = judge(RESULTS)


def gains(influence=1.0, reach=1.0, curve=lambda move: 4 * move):
    moves = np.linspace(-reach, reach, 201)
    seen = Curve(tuple(4 + moves), tuple(curve(moves)))
    return [GradeGains(None, 300, (InputGain("coal", None, influence, 4.0, over_range=seen),), ())]


def test_steering_by_the_forecast_and_giving_away_the_estimate_keeps_the_risk():
    worth = estimate_worth(RESULTS, VERDICT, (78.5, math.inf))
    assert worth.giveaway == pytest.approx(1.5 * (1 - 0.6), rel=0.1)
    steered = VALUES - 0.8 * SEEN - worth.giveaway
    assert np.mean(steered < 78.5) == pytest.approx(np.mean(VALUES < 78.5), abs=0.015)
    assert worth.error_share == pytest.approx(0.6 / 1.5, rel=0.1)


def test_the_money_goes_towards_the_cheaper_limit_and_stays_in_the_range_seen():
    spec = (78, 81.5)
    assert estimate_worth(RESULTS, VERDICT, spec).limit == 81.5
    worth = estimate_worth(RESULTS, VERDICT, spec, gains(), {"coal": 1000})
    assert (worth.limit, worth.saving.amount) == (78, pytest.approx(1000 * worth.giveaway / 4, abs=1))
    assert worth_sentence(worth, "%", "hour").endswith("its limit of 78, which saves 190 per hour through coal.")
    assert estimate_worth(RESULTS, VERDICT, spec, gains(reach=0.1), {"coal": 1000}).saving.amount == pytest.approx(100)


def test_past_an_optimum_only_the_move_that_costs_quality_is_the_sensors():
    hill = gains(curve=lambda move: 10 * (0.1**2 - (move + 0.1) ** 2))
    worth = estimate_worth(RESULTS, VERDICT, (78, math.inf), hill, {"coal": 1000})
    assert [each.tag for each in main_drivers(hill)] == ["coal"]
    end = 3.9 - math.sqrt(0.1**2 + worth.giveaway / 10)
    assert (worth.saving.start, worth.saving.end) == pytest.approx((3.8, end), abs=0.005)


@pytest.mark.parametrize(("found", "price"), [(gains(influence=0), 1000), (gains(), -1000)])
def test_no_money_is_claimed_without_a_clear_effect_in_the_cheap_direction(found, price):
    assert estimate_worth(RESULTS, VERDICT, (78, math.inf), found, {"coal": price}).saving is None


def test_nothing_is_claimed_beyond_the_limit_for_a_far_one_or_for_what_the_labs_alone_give():
    assert estimate_worth(RESULTS, VERDICT, (81, math.inf)).giveaway == 0
    assert estimate_worth(RESULTS, VERDICT, (0, math.inf)).giveaway == pytest.approx(3 * 0.4, rel=0.1)
    walk = 80 + np.cumsum(0.1 * UNSEEN[:300])
    followed = results(walk, np.roll(walk, 1))
    worth = estimate_worth(followed, judge(followed), (70, math.inf))
    assert (worth.giveaway, worth.by_labs_alone > 0) == (0, True)
