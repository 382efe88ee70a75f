"""Against asyncua's server, which differs from node-opcua and needs no Node.js."""

import asyncio
from datetime import timedelta

import pytest
from asyncua import Server, ua
from asyncua.server.monitored_item_service import MonitoredItemService

from tagcast.adapters.opcua import read_history
from tagcast.times import HOUR, to_datetime
from tagcast.wording import describe
from tests.support.opcua import Watched, connection, forecast, free_port, outlet, until, wiring

START = 1710115200000


@pytest.fixture(scope="module")
def peer():
    """Runs a test's coroutine function with the server."""

    async def start():
        server = Server()
        await server.init()
        server.url = f"opc.tcp://127.0.0.1:{free_port()}"
        server.set_endpoint(server.url)
        await server.register_namespace("urn:plant")
        await server.start()
        return server

    with asyncio.Runner() as runner:
        server = runner.run(start())
        yield lambda test: runner.run(test(server))
        runner.run(server.stop())


async def add(server, name):
    variable = await server.nodes.objects.add_variable(ua.NodeId(name, 2), name, 0.0)
    await variable.set_writable()
    await server.write_attribute_value(variable.nodeid, stamped(0, START))
    return variable


def stamped(value, time):
    return ua.DataValue(ua.Variant(float(value)), SourceTimestamp=to_datetime(time))


def test_a_fast_record_arrives_whole_and_in_time_order_though_the_server_splits_it(peer, tmp_path):
    async def test(server):
        names = [f"fast{i}" for i in range(4)]
        nodes = [await add(server, name) for name in names]
        async with Watched(connection(server.url), tmp_path, names, data_clock=True) as client:
            await until(lambda: len(client.samples) == 4)
            for subscription in server.iserver.subscription_service.subscriptions.values():
                subscription.max_notifications_per_publish = 700
            for row in range(1, 3001):
                for variable in nodes:
                    await server.write_attribute_value(variable.nodeid, stamped(row // 3, START + row))
            await until(lambda: len(client.samples) == 4 * 3001)
        assert [sample.time - START for sample in client.samples] == [row for row in range(3001) for _ in names]

    peer(test)


def test_a_lab_still_flows_where_the_stamp_trigger_is_refused(peer, tmp_path, monkeypatch):
    create = MonitoredItemService._create_data_change_monitored_item

    async def no_filters(service, request, *more):
        if isinstance(request.RequestedParameters.Filter, ua.DataChangeFilter):
            return ua.MonitoredItemCreateResult(ua.StatusCode(ua.StatusCodes.BadMonitoredItemFilterUnsupported))
        return await create(service, request, *more)

    monkeypatch.setattr(MonitoredItemService, "_create_data_change_monitored_item", no_filters)

    async def test(server):
        lab = await add(server, "lab")
        async with Watched(connection(server.url), tmp_path, ["lab"], stamped=frozenset({"lab"})) as client:
            await client.sees("lab", 0)
            await lab.write_value(2.0)
            await client.sees("lab", 2)
            assert not client.health.problems

    peer(test)


def test_history_is_read_across_pages_and_windows_with_no_duplicates(peer, tmp_path):
    async def test(server):
        variable = await add(server, "stored")
        storage = server.iserver.history_manager.storage
        storage.max_history_data_response_size = 10
        await server.historize_node_data_change(variable, period=timedelta(days=36500))
        times = list(range(START, START + 30 * HOUR, HOUR // 4))
        for time in times:
            await storage.save_node_value(variable.nodeid, stamped(time, time))
        found = await read_history(connection(server.url), wiring(tmp_path, ["stored"]), times[1], times[-2])
        assert found["stored"].times.tolist() == found["stored"].values.tolist() == times[1:-1]

    peer(test)


def test_a_server_that_blanks_bad_values_is_marked_at_each_start_and_stop(peer, tmp_path):
    async def test(server):
        await add(server, "out")
        out = outlet(node="out")
        for value in (1.5, 2.5):
            async with Watched(connection(server.url), tmp_path, ["out"], [out]) as client:
                await client.sees("out", None)
                client.publish(out, forecast(value))
                await client.sees("out", value)
                assert not client.health.problems
            assert server.read_attribute_value(ua.NodeId("out", 2)).StatusCode.name == "BadNoData"

    peer(test)


def test_an_index_that_moved_while_tagcast_was_down_still_reads_the_same_node(peer, tmp_path, caplog):
    async def test(server):
        names = await server.get_namespace_array()
        listing = server.get_node(ua.ObjectIds.Server_NamespaceArray)
        for index in (3, 4):
            await server.nodes.objects.add_variable(ua.NodeId("y", index), f"y{index}", float(index))
        for more, value in ((["urn:a", "urn:b"], 3), (["urn:b", "urn:a"], 4), (["urn:b", "urn:c"], None)):
            await listing.write_value([*names, *more])
            async with Watched(connection(server.url), tmp_path, {"y": "ns=3;s=y"}) as client:
                await until(lambda client=client: client.samples and client.health.up)
            assert client.values("y") == [value]
        await listing.write_value(names)
        assert "is still taken from urn:a" in caplog.text
        assert "write the id with nsu=" in describe(client.health.problems["y"])

    peer(test)


def test_the_value_before_a_period_is_found_without_bounds(peer, tmp_path):
    async def test(server):
        variable = await add(server, "earlier")
        await server.historize_node_data_change(variable, period=timedelta(days=36500))
        for hour in range(1, 30):
            await server.iserver.history_manager.storage.save_node_value(
                variable.nodeid, stamped(hour, START + hour * HOUR)
            )
        start = START + 25 * HOUR + 1
        found = await read_history(connection(server.url), wiring(tmp_path, ["earlier"]), start, start + 10)
        assert (found["earlier"].times.tolist(), found["earlier"].values.tolist()) == ([start], [25])

    peer(test)


def test_namespaces_that_move_under_a_live_session_are_followed(peer, tmp_path):
    async def test(server):
        names = await server.get_namespace_array()
        listing = server.get_node(ua.ObjectIds.Server_NamespaceArray)
        await listing.write_value([*names, "urn:a", "urn:b"])
        for index in (3, 4):
            await server.nodes.objects.add_variable(ua.NodeId("x", index), f"x{index}", float(index))
        async with Watched(connection(server.url), tmp_path, {"x": "nsu=urn:a;s=x"}) as client:
            await client.sees("x", 3)
            await listing.write_value([*names, "urn:b", "urn:a"])
            await client.sees("x", 4)

    peer(test)
