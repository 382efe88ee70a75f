"""The CPU that taking in a value costs, store included, beside a bare paho or asyncua subscriber.

Run `python benchmarks/intake.py [SECONDS]`. Both subscribers get the same 2,000 simulated values a second at the same
time: 200 tags, ten times a second. tagcast runs 20 `last-lab` sensors on them, which tick every 10 s. The bare
subscribers read each value and its stamp, and keep only the newest.
"""

import asyncio
import json
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import paho.mqtt.client as paho
from asyncua import Client, Server, ua
from rig import Publisher, cpu, free_port, metrics, mosquitto, process, tagcast, total

from tagcast.times import format_time

TAGS = [f"t{number}" for number in range(200)]
RATE = 10


def bare_mqtt(port: str) -> None:
    newest, client = {}, paho.Client(paho.CallbackAPIVersion.VERSION2)

    def take(_client: object, _data: object, message: paho.MQTTMessage) -> None:
        body = json.loads(message.payload)
        newest[message.topic] = datetime.fromisoformat(body["time"]), body["value"]

    client.on_message = take
    client.connect("127.0.0.1", int(port))
    client.subscribe([(tag, 0) for tag in TAGS])
    client.loop_forever()


async def bare_opcua(url: str) -> None:
    class Handler(dict):
        def datachange_notification(self, node: object, value: float, data: object) -> None:
            self[node] = data.monitored_item.Value.SourceTimestamp, value

    async with Client(url, timeout=30) as client:
        subscription = await client.create_subscription(1000, Handler())
        await subscription.subscribe_data_change([client.get_node(f"ns=2;s={tag}") for tag in TAGS], queuesize=100)
        await asyncio.Future()


async def compare(kind: str, folder: Path, connection: str, address: str, peer: str, send, seconds: int) -> None:
    page = free_port()
    lines = [f'state_dir = "{kind}"', "[page]", f'listen = "127.0.0.1:{page}"', "[connections.c]", connection, "[tags]"]
    lines += ["lab = {}", *(f'{tag} = {{ from = "c", {address.format(tag)} }}' for tag in TAGS)]
    for number in range(0, len(TAGS), 10):
        lines += [f"[sensors.s{number}]", 'lab = "lab"', 'lab_stamp = "sampled"', 'lab_delay = "1h"', 'every = "10s"']
        lines += [f"inputs = {json.dumps(TAGS[number : number + 10])}", 'model = "last-lab"']
    (folder / "plant.toml").write_text("\n".join(lines))
    log = folder / "log"
    with process(tagcast(folder), log) as ours, process([sys.executable, __file__, kind, peer], log) as bare:
        while not total(await asyncio.to_thread(metrics, page), "connection_up"):
            await asyncio.sleep(0.5)
        await asyncio.sleep(5)
        before, started = (cpu(ours), cpu(bare)), time.time()
        for step in range(seconds * RATE):
            await asyncio.sleep(max(started + step / RATE - time.time(), 0))
            await send(float(step + 1))
        await asyncio.sleep(2)
        count = seconds * RATE * len(TAGS)
        one, other = ((cpu(each) - start) / count * 1e6 for each, start in zip((ours, bare), before, strict=True))
        received = total(await asyncio.to_thread(metrics, page), 'connection_events_total.*event="received"')
    print(f"{kind}: {one:.1f} µs a value; bare {other:.1f} µs; ratio {one / other:.2f} ({received:,.0f} of {count:,})")


async def main(seconds: int, folder: Path) -> None:
    with mosquitto(folder) as port:
        publisher = Publisher(port)

        async def publish(value: float) -> None:
            stamp = format_time(time.time_ns() // 10**6)
            publisher.send((tag, value, stamp) for tag in TAGS)

        connection = f'kind = "mqtt"\nurl = "mqtt://127.0.0.1:{port}"'
        await compare("mqtt", folder, connection, 'topic = "{}"', str(port), publish, seconds)
    server, url = Server(), f"opc.tcp://127.0.0.1:{free_port()}"
    await server.init()
    server.set_endpoint(url)
    await server.register_namespace("urn:load")
    nodes = [await server.nodes.objects.add_variable(ua.NodeId(tag, 2), tag, 0.0) for tag in TAGS]

    async def write(value: float) -> None:
        data = ua.DataValue(ua.Variant(value), SourceTimestamp=datetime.now(UTC))
        for node in nodes:
            await server.write_attribute_value(node.nodeid, data)

    async with server:
        connection = f'kind = "opcua"\nurl = "{url}"\nsecurity = "none"'
        await compare("opcua", folder, connection, 'node = "nsu=urn:load;s={}"', url, write, seconds)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["mqtt", port]:
            bare_mqtt(port)
        case ["opcua", url]:
            asyncio.run(bare_opcua(url))
        case given:
            with tempfile.TemporaryDirectory() as scratch:
                asyncio.run(main(int(given[0]) if given else 60, Path(scratch)))
