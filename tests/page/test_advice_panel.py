"""The advice on the page, in a browser."""

from playwright.sync_api import expect

from tagcast.reasons.advice import LoopMode, LoopState
from tests.page.site import ADVICE, SENSOR, make_plant, running, warm_up


def test_a_closed_loop_is_reported_and_not_put_to_the_operator(tmp_path, open_tab):
    advice = {key: value for key, value in ADVICE.items() if key != "target"} | {"max_rate": "0.6/h"}
    plant = make_plant(tmp_path, sensors={"y": SENSOR | {"advice": advice, "spec": [30, 70]}})
    plant.tags["a"] = plant.tags["a"].model_copy(update={"price": 100.0})
    with running(warm_up(plant)) as site:
        site.feed()
        panel = open_tab(site.url + "#sensor=y").locator("#advice")
        for words in ("In spec with 5% risk: aims for 30.", "Lower to", "to lower the cost", "Estimated saving"):
            expect(panel).to_contain_text(words)
        site.service.loops["y"] = LoopState(LoopMode.CLOSED, (), ("auto",), ("a",))
        for words in ("Falling to", "tagcast moves it, by at most 0.6"):
            expect(panel).to_contain_text(words)
        expect(panel).not_to_contain_text("Lower to")
