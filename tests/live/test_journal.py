import logging

from tagcast.adapters.base import Health
from tagcast.live.journal import QUIET_FOR, Journal


def test_outages_problems_and_losses_are_logged_once_however_they_flap(caplog):
    caplog.set_level(logging.INFO)
    journal, health = Journal("plc", {"lab"}), Health()
    journal.look(health, 0)
    health.detail = "nothing listens"
    journal.look(health, 1)
    health.up, health.detail = True, "connected"
    for second in range(2, 100):
        health.problems = {"lab": "the server has no value for it yet"} | ({"a": "no such node"} if second % 2 else {})
        health.counts["malformed"] += 1
        journal.look(health, second)
    assert caplog.messages == [
        "plc: nothing listens",
        "plc: connected",
        "plc: malformed so far: 1",
        "plc: a: no such node",
    ]
    caplog.clear()
    for step, standing in enumerate([health.problems, health.problems, {}, health.problems], 1):
        health.problems = standing
        journal.look(health, 100 + step * QUIET_FOR)
    assert caplog.messages == ["plc: malformed so far: 98", "plc: a: no such node"]


def test_a_thousand_problems_take_a_few_lines(caplog):
    Journal("plc", ()).look(Health(True, "connected", problems={f"t{n}": "no such node" for n in range(1000)}), 0)
    assert caplog.messages[-2:] == ["plc: t9: no such node", "plc: and 990 more; the page lists them"]
