import logging

from tagcast.adapters.base import Health
from tagcast.live.service.journal import QUIET_FOR, Journal
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, TagProblem

MISSING = Reason(TagProblem.UNREADABLE, detail="no such node")


def test_outages_problems_and_losses_are_logged_once_however_they_flap(caplog):
    caplog.set_level(logging.INFO)
    journal, health = Journal("plc", {"lab"}), Health()
    journal.look(health, 0)
    health.state = Reason(LinkState.DOWN, detail="nothing listens")
    journal.look(health, 1)
    health.state = Reason(LinkState.CONNECTED)
    for second in range(2, 100):
        health.problems = {"lab": Reason(TagProblem.NO_VALUE_YET)} | ({"a": MISSING} if second % 2 else {})
        health.counts["malformed"] += 1
        journal.look(health, second)
    assert caplog.messages == [
        "plc: nothing listens",
        "plc: connected",
        "plc: malformed so far: 1",
        "plc: a: no such node",
    ]
    caplog.clear()
    for step, problems in enumerate([health.problems, health.problems, {}, health.problems], 1):
        health.problems = problems
        journal.look(health, 100 + step * QUIET_FOR)
    assert caplog.messages == ["plc: malformed so far: 98", "plc: a: no such node"]


def test_a_thousand_problems_take_a_few_lines(caplog):
    Journal("plc", ()).look(Health(Reason(LinkState.CONNECTED), problems={f"t{n}": MISSING for n in range(1000)}), 0)
    assert caplog.messages[-2:] == ["plc: t9: no such node", "plc: and 990 more; the page lists them"]
