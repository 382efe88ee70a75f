"""The served plants, as plain asyncua and paho clients see them."""

import asyncio
import json
import math
import socket
import sys
from contextlib import asynccontextmanager, nullcontext

import pytest
from asyncua import Client, ua

from tagcast.errors import UserError
from tagcast.simulator import Converter, Sinter
from tagcast.simulator.serving import serve
from tagcast.times import DAY, HOUR, format_time, from_datetime, to_datetime
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer

ANY_OPCUA, ANY_MQTT = "opc.tcp://127.0.0.1:0", "mqtt://127.0.0.1:0"


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def served(plant, **options):
    ready = []
    task = asyncio.create_task(serve(plant, ready=ready.append, **options))
    try:
        await until(lambda: ready or (task.done() and task.result()))
        yield ready[0]
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled() or not task.exception()


def plain(samples):
    return [(tag, time, None if value != value else value) for tag, time, value, *_ in samples]


class Watcher:
    def __init__(self, pause=0.0):
        self.got, self._pause = [], pause

    async def watch(self, client, plant):
        subscription = await client.create_subscription(500, self)
        await subscription.subscribe_data_change([tag_node(client, tag) for tag in plant.tags], queuesize=1)

    async def datachange_notification(self, node, value, data):
        sent = data.monitored_item.Value
        if sent.StatusCode.value != ua.StatusCodes.BadWaitingForInitialData:
            assert sent.StatusCode.is_good() == (value is not None)
            self.got.append((node.nodeid.Identifier.removeprefix("Plant."), from_datetime(sent.SourceTimestamp), value))
            await asyncio.sleep(self._pause)


def tag_node(client, tag):
    return client.get_node(f"ns=2;s=Plant.{tag}")


def test_a_slow_opcua_client_with_no_queue_gets_every_value_in_order_and_can_read_the_history():
    plant, end = Converter(faults=["all"]), Converter().now + 6 * DAY
    expected = plain(Converter(faults=["all"]).run(end))
    assert any(value is None for _, _, value in expected)

    async def main():
        async with (
            served(plant, opcua=ANY_OPCUA, speed=math.inf, wait=None, until=end) as at,
            Client(at.opcua) as client,
        ):
            watcher = Watcher(pause=0.0001)
            await watcher.watch(client, plant)
            await until(lambda: len(watcher.got) >= len(expected))
            assert watcher.got == expected
            past = await tag_node(client, "scrap").read_raw_history(to_datetime(0), to_datetime(end))
            assert [each.Value.Value for each in past] == [value for tag, _, value in expected if tag == "scrap"]

    asyncio.run(main())


def test_opcua_writes_and_a_client_that_vanishes():
    plant = Sinter()

    async def main():
        async with served(plant, opcua=ANY_OPCUA, speed=6000) as at, Client(at.opcua) as client:
            lime, watcher = tag_node(client, "lime_pct"), Watcher()
            await watcher.watch(client, plant)
            await lime.write_value(11.0)
            assert await lime.read_value() == 11.0
            await until(lambda: [value for tag, _, value in watcher.got if tag == "lime_pct"][-3:] == [11.0] * 3)
            for tag, value, refusal in [
                ("lime_pct", 99.0, "BadOutOfRange"),
                ("lime_pct", "ten", "BadTypeMismatch"),
                ("ore_sio2", 5.0, "BadNotWritable"),
            ]:
                with pytest.raises(ua.UaStatusCodeError, match=refusal):
                    await tag_node(client, tag).write_value(value)
            assert await lime.read_value() == 11.0
            for name, value in [
                ("basicity.Value", ua.Variant(2.0)),
                ("basicity.Advice", ua.Variant(9.0)),
                ("basicity.Status", ua.Variant(1, ua.VariantType.Int32)),
                ("Heartbeat", ua.Variant(5, ua.VariantType.Int32)),
                ("Enable", ua.Variant(True)),
            ]:
                await client.get_node(f"ns=2;s=Tagcast.{name}").write_value(value)
                assert await client.get_node(f"ns=2;s=Tagcast.{name}").read_value() == value.Value

            with pytest.raises(ua.UaError):
                async with Client(at.opcua.replace("//", "//admin:admin@")):
                    pass

            vanishing = Client(at.opcua)
            await vanishing.connect()
            await Watcher().watch(vanishing, plant)
            vanishing.disconnect_socket()
            later = plant.now + HOUR
            await until(lambda: plant.now > later)

    asyncio.run(main())


@pytest.mark.parametrize("embedded", [True, False])
def test_mqtt_carries_every_value_in_order_and_takes_setpoints(embedded, caplog):
    plant, end = Converter(faults=["all"]), Converter().now + 6 * DAY
    twin = Converter(faults=["all"])
    twin.write("scrap", 44.5)
    twin.write("lime", 9)
    expected = [
        {"topic": f"sim/converter/{tag}", "value": None if value != value else value, "time": format_time(time)}
        | ({"heat": heat} if heat else {})
        for tag, time, value, _, heat, *_ in twin.run(end)
    ]

    def command(peer):
        for tag, payload in [
            ("scrap", {"value": 44.5}),
            ("lime", "9"),
            ("lime", "NaN"),
            ("lime", b"\xff"),
            ("ore", "true"),
        ]:
            peer.send(f"sim/converter/{tag}/set", payload)

    async def main(url):
        async with served(
            plant, mqtt=url, broker=embedded, speed=math.inf, wait=None if embedded else 3000, until=end
        ) as at:
            with await asyncio.to_thread(Peer, int(at.mqtt.rpartition(":")[2]), "sim/converter/+") as peer:
                await asyncio.to_thread(command, peer)
                await until(lambda: len(peer.seen) >= len(expected))
                assert [{"topic": each.topic} | json.loads(each.payload) for each in peer.seen] == expected

    with nullcontext() if embedded else Mosquitto() as mosquitto:
        asyncio.run(main(ANY_MQTT if embedded else mosquitto.url))
    assert caplog.text.count("ignored a message") == 3


def test_the_plant_waits_out_a_broker_outage_and_takes_setpoints_again(caplog):
    plant = Sinter()

    async def main(broker):
        async with served(plant, mqtt=broker.url, speed=6000):
            await until(lambda: plant.now > Sinter().now)
            broker.stop()
            lost = plant.now
            await until(lambda: "lost the broker" in caplog.text)
            await asyncio.sleep(0.5)  # time for 50 rows
            assert plant.now < lost + HOUR / 4
            broker.start()
            await until(lambda: plant.now > lost + HOUR / 2)
            with Peer(broker.port, "sim/sinter/lime_pct") as peer:
                peer.send("sim/sinter/lime_pct/set", "12.5")
                await until(lambda: any(each["value"] == 12.5 for each in peer.json("sim/sinter/lime_pct")))

    with Mosquitto() as broker:
        asyncio.run(main(broker))


def test_speed_is_never_exceeded():
    plant = Sinter()

    async def main():
        clock = asyncio.get_running_loop().time
        began, first = clock(), plant.now
        async with served(plant, mqtt=ANY_MQTT, broker=True, speed=1200):
            await until(lambda: plant.now > first + HOUR / 3)
            assert (plant.now - first) / 1000 <= 1200 * (clock() - began)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opcua": "opc.tcp://127.0.0.1:{taken}"}, "cannot listen on port"),
        ({"mqtt": "mqtt://127.0.0.1:{taken}", "broker": True}, "cannot listen on port"),
        ({"mqtt": "mqtt://127.0.0.1:{free}"}, "cannot reach a broker.*--broker"),
        ({"mqtt": "mqtts://127.0.0.1:{free}", "broker": True}, "loopback only"),
        ({"mqtt": "127.0.0.1:{free}"}, "expected a URL"),
        ({"opcua": "opc.tcp://127.0.0.1:port"}, "expected a URL"),
        ({"opcua": ANY_OPCUA, "speed": math.nan}, "--speed"),
    ],
)
def test_mistakes_are_named(options, message):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        ports = {"taken": holder.getsockname()[1], "free": free_port()}
        filled = {key: value.format(**ports) if isinstance(value, str) else value for key, value in options.items()}
        with pytest.raises(UserError, match=message):
            asyncio.run(serve(Sinter(), **filled))


def test_a_broker_that_wants_a_login_is_named():
    with Mosquitto(users={"someone": "word"}) as broker, pytest.raises(UserError, match=r"refused.*[Nn]ot authorized"):
        asyncio.run(serve(Sinter(), mqtt=broker.url))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "amqtt.broker", None)
    with pytest.raises(UserError, match=r"\[broker\]"):
        asyncio.run(serve(Sinter(), mqtt=ANY_MQTT, broker=True))
