import json

import pytest

from tagcast.times import HOUR, parse_time


def what_if(site, **inputs):
    body = json.dumps({"sensor": "y", "inputs": inputs})
    return site.request("/api/what-if", {"Content-Type": "application/json"}, body)


def test_the_parts_of_a_move_add_up_to_it(site):
    moved = site.request("/api/why", sensor="y").json["movement"]
    since, until = parse_time(moved["since"]), parse_time(moved["until"])
    first, *_, last = site.service.history.trend("y", 0, since, until)["value"]
    assert until - since == HOUR
    assert moved["labs"] + sum(each["part"] for each in moved["inputs"]) == pytest.approx(last - first)
    assert site.request("/api/why", sensor="y", span=9e8).json == {"movement": None}


def test_gains_are_given_for_the_inputs_that_act(site):
    (grade,) = site.request("/api/gains", sensor="y").json["grades"]
    gains = {each["tag"]: each for each in grade["inputs"]}
    assert (gains["a"]["gain"], gains["b"]["gain"]) == pytest.approx((2, -1), rel=0.1)
    assert (gains["c"]["rank"], gains["c"]["gain"], gains["c"]["curves"]) == (None, None, [])


def test_what_if_follows_the_gain_changes_nothing_and_names_mistakes(site):
    before = site.sensor()
    low, high = what_if(site, a=9.5).json, what_if(site, a="10,5").json
    assert high["value"] - low["value"] == pytest.approx(2, rel=0.1)
    assert high["lower"] < high["value"] < high["upper"]
    assert "a: expected a number" in what_if(site, a="much").json["error"]
    assert "is not an input" in what_if(site, e=1).json["error"]
    assert what_if(site, a=True).status == 400
    assert [site.sensor()[name] for name in ("forecasts", "results", "audit")] == [
        before[name] for name in ("forecasts", "results", "audit")
    ]
