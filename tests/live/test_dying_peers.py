"""A real server or broker is killed long before the next tick, under a loop that was never closed."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, open_tab  # noqa: F401
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer, until
from tests.support.opcua import Plc
from tests.support.plant import Process

PLANT = """
[page]
listen = "127.0.0.1:{page}"
[connections.plc]
kind = "opcua"
url = "{plc}"
security = "none"
[connections.field]
kind = "mqtt"
url = "{field}"
[connections.out]
kind = "mqtt"
url = "{out}"
[tags]
dose = {{ from = "plc", node = "nsu=urn:plant;s=dose" }}
auto = {{ from = "plc", node = "nsu=urn:plant;s=auto" }}
y = {{ from = "out", topic = "lab/y" }}
feed = {{ from = "field", topic = "feed" }}
z = {{ from = "out", topic = "lab/z" }}
[sensors.dosed]
lab = "y"
lab_stamp = "sampled"
lab_delay = "10min"
inputs = ["dose"]
every = "2min"
publish = [{{ to = "out", topic = "out/dosed" }}]
[sensors.dosed.advice]
tag = "dose"
target = 50
limits = [0, 20]
max_step = 1
max_rate = "6/h"
gain = [1, 3]
dead_time = "2min"
publish = [{{ to = "out", topic = "out/advice" }}]
closed_loop = {{ enable = "auto", status_node = "nsu=urn:plant;s=status", heartbeat_node = "nsu=urn:plant;s=beat" }}
[sensors.fed]
lab = "z"
lab_stamp = "sampled"
lab_delay = "10min"
inputs = ["feed"]
every = "2min"
publish = [{{ to = "out", topic = "out/fed" }}]
"""


@pytest.mark.parametrize("was_reached", [True, False])
def test_outputs_advice_and_page_name_the_connection_and_say_nothing_of_the_loop(tmp_path, open_tab, was_reached):  # noqa: F811
    with Mosquitto() as out, Peer(out.port, "out/#") as peer, ExitStack() as dying:
        plc, field, page = dying.enter_context(Plc(tmp_path)), dying.enter_context(Mosquitto()), free_port()
        plc.add("dose", value=10)
        plc.add("auto", type="Boolean", value=False)
        plc.add("status", type="Int16")
        plc.add("beat", type="Int16")
        (tmp_path / "plant.toml").write_text(PLANT.format(page=page, plc=plc.url, field=field.url, out=out.url))
        if not was_reached:
            dying.close()

        def says_lost(topic, connection):
            last = [{}, *peer.json(topic)][-1]
            return (last.get("status"), last.get("reason")) == ("bad", f"the connection {connection} is lost")

        with Process("run", tmp_path / "plant.toml") as service:
            for words in ("The page is at", "out: connected", *["field: connected", "auto is off"] * was_reached):
                service.wait_for(words)
            dying.close()
            until(lambda: says_lost("out/dosed", "plc") and says_lost("out/advice", "plc"), 60)
            until(lambda: says_lost("out/fed", "field"), 60)
            tab = open_tab(f"http://127.0.0.1:{page}/")
            for connection in ("plc", "field"):
                expect(tab.locator("#sensors")).to_contain_text(f"connection {connection} is lost")
            assert "loop" not in tab.locator("main").inner_text().lower()
            tab.get_by_role("link", name="dosed").click()
            expect(tab.locator("#sensor")).to_contain_text("connection plc is lost")
            assert "loop dropped" not in (tab.locator("main").inner_text() + service.log).lower()
            tab.close()
