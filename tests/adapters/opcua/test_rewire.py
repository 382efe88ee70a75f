"""A changed config, taken while the link stays up."""

from tagcast.adapters.base import RewirableConnection
from tests.support.opcua import Watched, connection, forecast, in_loop, node, outlet, until, wiring


@in_loop
async def test_what_stays_notices_nothing_and_the_rest_comes_and_goes(plc, tmp_path):
    for name in ("kept", "dropped", "added", "renamed", "out.kept", "out.dropped", "out.added"):
        plc.add(f"r.{name}", value=1)
    stays, goes, comes = (outlet(node=f"r.out.{name}", fail_value=-1) for name in ("kept", "dropped", "added"))
    tags = {name: node(f"r.{name}") for name in ("kept", "dropped", "renamed", "absent")}
    async with Watched(connection(plc.url), tmp_path, tags, [stays, goes, outlet(node="r.out.absent")]) as client:
        assert isinstance(client, RewirableConnection)
        await until(lambda: client.health.up and len(client.samples) == 4)
        for each in (stays, goes):
            client.publish(each, forecast(5))
        await until(lambda: plc.get("r.out.dropped")[0] == plc.get("r.out.kept")[0] == 5)
        plc.writes()

        tags = {"kept": node("r.kept"), "added": node("r.added"), "new name": node("r.renamed")}
        client.rewire(wiring(tmp_path, tags, [stays, comes], client.samples.append, interval=200))
        client.publish(comes, forecast(7))
        await until(lambda: client.values("added", "initial") == client.values("new name", "initial") == [1])
        await until(lambda: (plc.get("r.out.added")[0], plc.get("r.out.dropped")[0]) == (7, -1))
        for name in ("dropped", "renamed", "kept"):
            plc.set(f"r.{name}", 2)
        await client.sees("kept", 2)
        await client.sees("new name", 2)
        assert "r.out.kept" not in [name for name, *_ in plc.writes()]
        assert (client.health.problems, client.health.counts["reconnects"]) == ({}, 0)
    assert (client.values("kept"), client.values("dropped"), client.values("renamed")) == ([1, 2], [1], [1])


@in_loop
async def test_a_connection_that_only_wrote_can_begin_to_read(plc, tmp_path):
    plc.add("r.first", value=3)
    async with Watched(connection(plc.url), tmp_path) as client:
        await client.up()
        client.rewire(wiring(tmp_path, ["r.first"], (), client.samples.append))
        await client.sees("r.first", 3)
