import asyncio
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from asyncua import Client, ua

from tagcast.adapters.opcua import OwnOpcUaServer, Published, browse
from tagcast.adapters.opcua.certificates import OwnCertificate
from tagcast.config.server import OwnServer
from tagcast.errors import UserError
from tagcast.events import Advice
from tagcast.reasons import Cause, Reason
from tagcast.times import HOUR
from tests.support.opcua import connection, forecast, free_port, in_loop, now, until

SENSORS = {"basicity": Published((0, HOUR), ("lime",), "CaO/SiO2"), "basicity.1h": Published()}


@asynccontextmanager
async def serving(state_dir, **settings):
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    server = OwnOpcUaServer(OwnServer(url=url, **settings), SENSORS, state_dir, data_clock=False)
    task = asyncio.create_task(server.run())
    try:
        await until(lambda: server.ready.is_set() or (task.done() and task.result()), 120)
        yield server, url
    finally:
        task.cancel()
        await asyncio.wait([task])


async def shows(client, name, value, status="Good"):
    async with asyncio.timeout(60):
        while True:
            (data,) = await client.read_attributes([client.get_node(f"ns=2;s=basicity.{name}")])
            if (data.Value.Value, data.StatusCode.name) == (value, status):
                return
            await asyncio.sleep(0.02)


@in_loop
async def test_it_serves_each_number_with_its_status_and_takes_no_writes(tmp_path):
    async with serving(tmp_path) as (server, url), Client(url, 30, 30) as client:
        await shows(client, "Value", None, "BadNoData")
        server.publish(replace(forecast(2.0), off_spec=0.25))
        server.publish(forecast(3.0, "uncertain", horizon=HOUR))
        server.publish(Advice(now(), "basicity", "lime", 9.2, 9.4, "good", (), "up", now() + HOUR))
        await shows(client, "Value", 2.0)
        await shows(client, "Lower", 1.0)
        await shows(client, "OffSpec", 0.25)
        await shows(client, "1h.OffSpec", None, "BadNoData")
        await shows(client, "1h.Value", 3.0, "UncertainSubNormal")
        await shows(client, "1h.Status", 1)
        await shows(client, "Advice.lime.Advised", 9.4)

        found = {one.path: one for one in await browse(url, None, tmp_path, 100)}
        assert found["basicity/Value"].node == "nsu=urn:tagcast;s=basicity.Value"
        assert found["basicity/Unit"].value == "CaO/SiO2"
        assert found["basicity.1h/Value"].value == "(BadNoData)"
        assert not any(one.writable for one in found.values())
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            await client.get_node("ns=2;s=basicity.Value").write_value(9.0)
        admin = Client(url, 30)
        admin.set_user("admin")
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            await admin.connect()

        server.rewire({"basicity": Published((0, 2 * HOUR), ("lime",), "1"), "new": Published()})
        server.publish(forecast(4.0, horizon=2 * HOUR))
        await shows(client, "2h.Value", 4.0)
        await shows(client, "Value", 2.0)
        found = {one.path: one for one in await browse(url, None, tmp_path, 100)}
        assert {path.partition("/")[0] for path in found} == {"basicity", "new"}
        assert ("basicity/1h/Value" in found, found["basicity/Unit"].value) == (False, "1")

        server.publish(
            Advice(now(), "basicity", "lime", 9.2, None, "bad", (Reason(Cause.LINE_STOPPED),), "", now() + HOUR)
        )
        await shows(client, "Advice.lime.Advised", None, "BadNoData")
        await shows(client, "Advice.lime.Reason", "the line is stopped")
        server.publish(forecast(2.5, life=300))
        await shows(client, "Reason", "the last value has expired")
        await shows(client, "Value", None, "BadNoData")


@in_loop
async def test_encrypted_it_admits_only_trusted_clients(tmp_path):
    friend = OwnCertificate.kept_in(tmp_path / "friend", "client")
    async with serving(tmp_path, security="encrypt", trusted_clients=[friend.path]) as (_, url):
        config = connection(url, security="encrypt", server_certificate=tmp_path / "opcua" / "server.der")
        assert await browse(url, config, tmp_path / "friend", 5)
        with pytest.raises(UserError, match="trust tagcast's certificate"):
            await browse(url, config, tmp_path / "stranger", 5)
        with pytest.raises(ua.UaError):
            await Client(url, 30).connect()


@in_loop
async def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = OwnServer(url=f"opc.tcp://127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(UserError, match=f"cannot listen on {config.url}"):
            await OwnOpcUaServer(config, SENSORS, tmp_path, data_clock=False).run()
