"""Has two services take over from each other while lab results arrive, and counts what was lost or done twice.

Run `python benchmarks/takeover.py [--takeovers 100] [--seed 1]`. Both run on this machine, with a store in PostgreSQL.
In turn, the running one is killed, frozen, cut off from the database or stopped, or the database is restarted.
Simulated results come in each of the ways of `lab_routes.py` all the while.

Each service also writes a heartbeat to an OPC UA node of its own, through the same check as a setpoint. A write counts
as one too many if it comes from a service that has been replaced. The exit status is 1 if any count is not 0.
"""

import argparse
import asyncio
import itertools
import json
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as paho
from asyncua import Server, ua
from asyncua.common.callback import CallbackType
from lab_routes import lab_routes
from rig import free_port, mosquitto
from soak import PATIENCE, Service, keep_sending

from tagcast.config import load_config
from tagcast.store import StoreReader

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.postgres import Postgres

FAULTS = ("kill", "freeze", "cut", "restart of the database", "stop")
OVERLAP = 1.0  # seconds for which a replaced service is watched once it is thawed or joined again


class Link:
    """A relay to the database. While it is cut, bytes wait in it and neither end is told."""

    def __init__(self, port: int) -> None:
        self._port, self.whole = port, asyncio.Event()
        self.whole.set()

    async def start(self) -> int:
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    async def _relay(self, near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._pump(near_reader, far_writer), self._pump(far_reader, near_writer))
        near_writer.close()

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await reader.read(65536):
                await self.whole.wait()
                writer.write(chunk)
        await self.whole.wait()
        writer.close()


class Machine:
    """One of the two, with its own folder, page and link to the database."""

    def __init__(self, folder: Path, database: Postgres) -> None:
        folder.mkdir()
        self.name, self._folder, self._database, self._page = folder.name, folder, database, free_port()
        self.service, self.link = Service(folder, self._page), Link(database.port)

    async def configure(self, config: str, watcher: str) -> None:
        store = self._database.store_table(self._folder, await self.link.start())
        beat = f'heartbeat = "nsu=urn:soak;s={self.name}"\nheartbeat_every = "200ms"'
        connection = f'[connections.watcher]\nkind = "opcua"\nurl = "{watcher}"\nsecurity = "none"\n{beat}\n'
        page = f'[page]\nlisten = "127.0.0.1:{self._page}"\n'
        (self._folder / "plant.toml").write_text(config + store + connection + page)

    async def overview(self) -> dict:
        return json.loads(await self.service.ask("GET", "/api/overview") or "{}")

    async def runs(self) -> bool:
        view = await self.overview()
        return bool(view.get("sensors")) and all(link["up"] for link in view["connections"])

    async def stands_by(self) -> bool:
        view = await self.overview()
        return view.get("sensors") == [] and any(view["standby"]["sensors"].values())


async def first_that_runs(machines: list[Machine]) -> Machine:
    async with asyncio.timeout(PATIENCE):
        for machine in itertools.cycle(machines):
            if await machine.runs():
                return machine
            await asyncio.sleep(0.1)
    raise AssertionError


async def until_standing_by(machine: Machine) -> None:
    async with asyncio.timeout(PATIENCE):
        while not await machine.stands_by():
            await asyncio.sleep(0.1)


async def watcher(url: str, names: list[str], writers: list[str]) -> Server:
    """A server that is yet to be started, which notes whose node each write is for."""
    server = Server()
    await server.init()
    server.set_endpoint(url)
    space = await server.register_namespace("urn:soak")
    for name in names:
        node = await server.nodes.objects.add_variable(ua.NodeId(name, space), name, 0)
        await node.set_writable()

    def note(event, _) -> None:
        if event.is_external:
            writers.extend(each.NodeId.Identifier for each in event.request_params.NodesToWrite)

    server.subscribe_server_callback(CallbackType.PreWrite, note)
    return server


def count_ticks(broker: int, ticks: Counter) -> paho.Client:
    """A heat's forecast is left out, since every start sends the current one again."""

    def note(_client, _data, message) -> None:
        forecast = json.loads(message.payload)
        if forecast["value"] is not None and "heat" not in forecast:
            ticks[forecast["sensor"], forecast["time"]] += 1

    listener = paho.Client(paho.CallbackAPIVersion.VERSION2)
    listener.on_message = note
    listener.connect("127.0.0.1", broker)
    listener.subscribe("out/#")
    listener.loop_start()
    return listener


async def strike(fault: str, victim: Machine, other: Machine, database: Postgres) -> tuple[Machine, float]:
    """Gives the machine that runs afterwards, and the seconds until it did."""
    began, process = time.monotonic(), victim.service.process
    if fault == "restart of the database":
        await asyncio.to_thread(database.stop)
        await asyncio.sleep(1)
        await asyncio.to_thread(database.start)
        return await first_that_runs([victim, other]), time.monotonic() - began
    harms = {
        "kill": victim.service.kill,
        "freeze": process.suspend,
        "cut": victim.link.whole.clear,
        "stop": process.terminate,
    }
    harms[fault]()
    await first_that_runs([other])
    seconds = time.monotonic() - began
    if fault == "freeze":
        process.resume()
    elif fault == "cut":
        victim.link.whole.set()
    else:
        await asyncio.to_thread(process.wait)
        victim.service.start()
    return other, seconds


async def soak(takeovers: int, seed: int, folder: Path, broker: int, database: Postgres) -> bool:
    machines = [Machine(folder / name, database) for name in ("first", "second")]
    running, chance, done = machines[0], random.Random(seed), asyncio.Event()
    url, writers, ticks = f"opc.tcp://127.0.0.1:{free_port()}", list[str](), Counter()
    waits: dict[str, list[float]] = {}
    late_writes, listener = 0, count_ticks(broker, ticks)

    async def act(action: dict) -> bool:
        return bool(await running.service.ask("POST", "/api/actions", action))

    server = await watcher(url, [each.name for each in machines], writers)
    async with server, lab_routes(seed, folder, broker, act) as (config, routes):
        for machine in machines:
            await machine.configure(config, url)
            machine.service.start()
        store = StoreReader(load_config(folder / "first" / "plant.toml"))
        try:
            running = await first_that_runs(machines)
            senders = [asyncio.create_task(keep_sending(each, lambda: False, asyncio.Event(), done)) for each in routes]
            for fault in itertools.islice(itertools.cycle(FAULTS), takeovers):
                (other,) = set(machines) - {running}
                await until_standing_by(other)
                await asyncio.sleep(OVERLAP + chance.random())
                seen = len(writers)
                running, seconds = await strike(fault, running, other, database)
                waits.setdefault(fault, []).append(seconds)
                await asyncio.sleep(OVERLAP)
                since = list(itertools.dropwhile(running.name.__ne__, writers[seen:]))
                late_writes += len(since) - since.count(running.name)
            done.set()
            await asyncio.gather(*senders)
            await asyncio.gather(*(route.send_one() for route in routes))
            deadline = time.monotonic() + PATIENCE / 5
            while time.monotonic() < deadline and any(
                [(await asyncio.to_thread(route.account, store))[0] for route in routes]
            ):
                await asyncio.sleep(0.5)
            accounts = [await asyncio.to_thread(route.account, store) for route in routes]
        finally:
            listener.disconnect()
            for machine in machines:
                machine.service.kill()
    print(f"{takeovers} take-overs, seed {seed}")
    for fault, seconds in waits.items():
        print(f"{fault}: running again after {min(seconds):.1f} to {max(seconds):.1f} s")
    for route, (lost, doubled) in zip(routes, accounts, strict=True):
        print(f"{route.name}: {len(route.confirmed)} results, {lost} lost, {doubled} doubled")
    twice = ticks.total() - len(ticks)
    print(f"{len(ticks)} ticks, {twice} published twice; {len(writers)} writes, {late_writes} by a replaced service")
    tracebacks = sum(log.read_text().count("Traceback") for log in folder.glob("*/tagcast.log"))
    print(f"{tracebacks} tracebacks in the logs")
    has_run = ticks and {*writers} == {each.name for each in machines} and all(route.confirmed for route in routes)
    return bool(has_run) and not (twice or late_writes or tracebacks or any(map(any, accounts)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takeovers", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="an empty folder in which to leave the logs")
    options = parser.parse_args()
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # its server logs each client that vanishes
    with tempfile.TemporaryDirectory() as scratch, Postgres() as database:
        folder = options.keep or Path(scratch)
        with mosquitto(folder) as port:
            sys.exit(not asyncio.run(soak(options.takeovers, options.seed, folder, port, database)))
