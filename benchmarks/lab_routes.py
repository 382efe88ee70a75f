"""Every way by which a lab result can reach a live sensor, with an account of what was sent. All on loopback."""

import asyncio
import itertools
import json
import random
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import paho.mqtt.client as paho
from asyncua import Server, ua
from rig import free_port

from tagcast.adapters.base import wall_time
from tagcast.store import StoreReader
from tagcast.times import DAY, MINUTE, SECOND, format_time

CONFIG = """
[connections.broker]
kind = "mqtt"
url = "mqtt://127.0.0.1:{broker}"
[connections.plc]
kind = "opcua"
url = "{plc}"
security = "none"
[connections.lims]
kind = "sql"
url = "sqlite:///{folder}/lims.db"
query = "select * from results where time >= strftime('%s', :since) * 1000"
poll = "200ms"
look_back = "400d"
[connections.drop]
kind = "folder"
path = "{folder}/exports"
poll = "200ms"
[tags]
flow = {{ from = "broker", topic = "flow" }}
heat = {{ from = "lims" }}
mqtt_stamped = {{ from = "broker", topic = "mqtt_stamped" }}
mqtt_unstamped = {{ from = "broker", topic = "mqtt_unstamped" }}
opcua = {{ from = "plc", node = "nsu=urn:soak;s=lab" }}
sql = {{ from = "lims" }}
heats = {{ from = "lims" }}
folder = {{ from = "drop" }}
page = {{}}
"""
SENSOR = """
[sensors.{route}]
lab = "{route}"
lab_stamp = "sampled"
lab_delay = "1min"
inputs = ["flow"]
{pace}
model = "last-lab"
publish = [{{ to = "broker", topic = "out/{route}" }}]
"""
HEAT_IDS = 200  # after which the counter wraps
ROWS_PER_FILE, OVERLAP = 20, 5


@dataclass
class Route:
    """One way by which results arrive, and the account of those that took it."""

    name: str
    send: Callable[[float], Awaitable[bool]]  # says whether the sender was told that it went through
    chance: random.Random
    confirmed: set[float] = field(default_factory=set)
    unconfirmed: set[float] = field(default_factory=set)  # these may be in the store or not, but never twice

    async def send_one(self) -> None:
        number = len(self.confirmed) + len(self.unconfirmed)
        value = round(round(self.chance.gauss(2, 0.05), 2) + number * 1e-7, 7)
        self.unconfirmed.add(value)
        if await self.send(value):
            self.unconfirmed.remove(value)
            self.confirmed.add(value)

    def account(self, store: StoreReader) -> tuple[int, int]:
        """How many are lost, and how many are there twice or were never sent."""
        stored = Counter(store.results(self.name, self.name, 0, 2**62)["value"])
        return len(self.confirmed - stored.keys()), (stored - Counter(self.confirmed | self.unconfirmed)).total()


async def historian(url: str) -> tuple[Server, Callable[[float], Awaitable[bool]]]:
    """A server that is yet to be started, and the function that gives its lab node a result."""
    server = Server()
    await server.init()
    server.set_endpoint(url)
    space = await server.register_namespace("urn:soak")
    node = await server.nodes.objects.add_variable(ua.NodeId("lab", space), "lab", 0.0)
    waiting = ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadWaitingForInitialData))
    await server.write_attribute_value(node.nodeid, waiting)
    await node.write_attribute(ua.AttributeIds.Historizing, ua.DataValue(ua.Variant(True)))
    for level in (ua.AttributeIds.AccessLevel, ua.AttributeIds.UserAccessLevel):
        await node.set_attr_bit(level, ua.AccessLevel.HistoryRead)
    history = server.iserver.history_manager.storage
    await history.new_historized_node(node.nodeid, None)

    async def send(value: float) -> bool:
        sampled = datetime.fromtimestamp((wall_time() - MINUTE) / SECOND, UTC)
        result = ua.DataValue(ua.Variant(value), SourceTimestamp=sampled, ServerTimestamp=datetime.now(UTC))
        await history.save_node_value(node.nodeid, result)
        await server.write_attribute_value(node.nodeid, result)
        return True

    return server, send


def sample_times() -> itertools.count:
    """Times of the past, too far apart to be one sample's."""
    return itertools.count(wall_time() // MINUTE * MINUTE - 100 * DAY, 10 * MINUTE)


class Lims:
    """A lab's database, which also logs the start of each heat, and a folder with its exports."""

    def __init__(self, folder: Path) -> None:
        self._exports = folder / "exports"
        self._exports.mkdir()
        self._table_times, self._file_times, self._heats = sample_times(), sample_times(), itertools.count()
        self._lines: list[str] = []
        # Kept open, since the last connection to close locks the file, and a service frozen then would hold that lock.
        self._db = sqlite3.connect(folder / "lims.db")
        self._db.executescript("pragma journal_mode = wal; create table results (tag, time, value, heat)")

    def close(self) -> None:
        self._db.close()

    async def add_result(self, value: float) -> bool:
        self._insert(("sql", next(self._table_times), value, None))
        return True

    async def add_heat(self, value: float) -> bool:
        heat, now = f"H{next(self._heats) % HEAT_IDS}", wall_time()
        self._insert(("heat", now - 2, heat, None), ("heats", now, value, heat))
        return True

    async def export(self, value: float) -> bool:
        """The newest file grows, and each begins with the last rows of the one before."""
        number = len(self._lines) // ROWS_PER_FILE
        self._lines.append(f"{format_time(next(self._file_times))},folder,{value}\n")
        lines = self._lines[max(number * ROWS_PER_FILE - OVERLAP, 0) :]
        (self._exports / f"{number}.csv").write_text("".join(["time,tag,value\n", *lines]))
        return True

    def _insert(self, *rows: tuple) -> None:
        with self._db:
            self._db.executemany("insert into results values (?, ?, ?, ?)", rows)


@asynccontextmanager
async def lab_routes(
    seed: int, folder: Path, broker: int, act: Callable[[dict], Awaitable[bool]]
) -> AsyncIterator[tuple[str, list[Route]]]:
    """Serves the routes, and gives them with a config that has a sensor for each. `act` posts to the page."""
    plc, lims, typed_times = f"opc.tcp://127.0.0.1:{free_port()}", Lims(folder), sample_times()
    server, to_opcua = await historian(plc)
    publisher = paho.Client(paho.CallbackAPIVersion.VERSION2)
    publisher.connect("127.0.0.1", broker)
    publisher.loop_start()
    publisher.publish("flow", 1, retain=True)

    async def publish(topic: str, message: object) -> bool:
        await asyncio.to_thread(publisher.publish(topic, json.dumps(message), qos=1).wait_for_publish)
        return True

    async def enter(value: float) -> bool:
        start = format_time(next(typed_times))
        return await act({"sensor": "page", "kind": "enter", "value": value, "start": start, "who": "soak"})

    senders = {
        "mqtt_stamped": lambda value: publish(
            "mqtt_stamped", {"value": value, "time": format_time(wall_time() - MINUTE)}
        ),
        "mqtt_unstamped": lambda value: publish("mqtt_unstamped", value),
        "opcua": to_opcua,
        "sql": lims.add_result,
        "heats": lims.add_heat,
        "folder": lims.export,
        "page": enter,
    }
    config = CONFIG.format(broker=broker, plc=plc, folder=folder.as_posix())
    for name in senders:
        config += SENSOR.format(route=name, pace='heat = "heat"' if name == "heats" else 'every = "1s"')
    try:
        async with server:
            yield config, [Route(name, send, random.Random(f"{seed} {name}")) for name, send in senders.items()]
    finally:
        publisher.disconnect()
        lims.close()
