"""A process whose claim has run out sends and writes nothing, not even its farewell."""

import asyncio

import pytest

from tagcast.adapters.base import Outlet, Tenancy, wall_time
from tagcast.adapters.mqtt import MqttClient
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.config.tags import Output
from tests.support import mqtt, opcua
from tests.support.mosquitto import Mosquitto


def test_an_mqtt_link_falls_silent_and_does_not_connect_again():
    valid, outlet = [True], Outlet(Output(to="broker", topic="out"), "basicity")
    wiring, _ = mqtt.wire(outlets=[outlet], tenancy=Tenancy("store", lambda: valid[0]))
    with Mosquitto() as broker, mqtt.Peer(broker.port, "out", "end") as peer:
        with mqtt.running(MqttClient(MqttConnection(kind="mqtt", url=broker.url), wiring)) as client:
            client.publish(outlet, mqtt.forecast(wall_time(), 1))
            mqtt.until(lambda: peer.on("out"))
            valid[0] = False
            client.publish(outlet, mqtt.forecast(wall_time(), 2))
            mqtt.until(lambda: not client.health.up)
            with pytest.raises(AssertionError, match="never held"):
                mqtt.until(lambda: client.health.counts["reconnects"], 1)
        peer.send("end", 1)
        mqtt.until(lambda: peer.on("end"))
    assert [each["value"] for each in peer.json("out")] == [1]


@opcua.in_loop
async def test_an_opcua_client_writes_no_setpoint_and_no_output(tmp_path):
    valid, outlet = [True], opcua.outlet(node="out", fail_value=-1)

    async def claim_runs_out():
        valid[0] = False
        return True

    with opcua.Plc(tmp_path) as plc:
        plc.add("dose", value=1)
        plc.add("out")
        tenancy = Tenancy("store", lambda: valid[0])
        async with opcua.Watched(opcua.connection(plc.url), tmp_path, ["dose"], [outlet], tenancy=tenancy) as client:
            await client.up()
            assert await client.move("dose", 2) == 2
            plc.writes()
            with pytest.raises(ConnectionError, match="taken over"):
                await client.move("dose", 3, claim_runs_out)
            client.publish(outlet, opcua.forecast(5))
            await opcua.until(lambda: not client.health.up)
            await asyncio.sleep(0.5)
        assert plc.writes() == []
