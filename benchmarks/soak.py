"""Kills a running service again and again while lab results arrive, and counts those that were lost or doubled.

Run `python benchmarks/soak.py [--kills 200] [--seed 1]`. Simulated results come in each of the ways of `lab_routes.py`,
each for a sensor of its own, and keep coming while the service is down. No two have the same value, so each can be
found in the store afterwards.

The seed fixes the values and the waits. Where in its work a kill finds the service also depends on the machine.
The exit status is 1 if any result was lost or doubled.
"""

import argparse
import asyncio
import http.client
import json
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from lab_routes import Route, lab_routes
from rig import free_port, mosquitto, tagcast

from tagcast.store import StoreReader

MEAN_GAP_UP, MEAN_GAP_DOWN = 0.25, 3.0  # seconds between one route's results
LONGEST_LIFE = 1.5  # seconds from the page's first answer to the kill
IN_FLIGHT = 0.01  # seconds; about as long as a result takes from the wire to the disk
PATIENCE = 300  # seconds for a start, and for the last results to reach the store


class Service:
    """`tagcast run` as a child process."""

    def __init__(self, folder: Path, page: int) -> None:
        self._folder, self._page = folder, page
        self.is_up = False
        self.start_seconds = 0.0

    def start(self) -> None:
        with (self._folder / "tagcast.log").open("a") as log:
            self.process = psutil.Popen(tagcast(self._folder), stdout=log, stderr=subprocess.STDOUT)

    async def await_page(self) -> None:
        began = time.monotonic()
        while not await self.ask("GET", "/healthz"):
            if self.process.poll() is not None or time.monotonic() > began + PATIENCE:
                raise SystemExit("the service did not start:\n" + (self._folder / "tagcast.log").read_text()[-3000:])
            await asyncio.sleep(0.05)
        self.is_up, self.start_seconds = True, time.monotonic() - began

    def kill(self) -> None:
        self.is_up = False
        if self.process.poll() is None:
            workers = self.process.children(recursive=True)
            for process in (self.process, *workers):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    async def ask(self, method: str, path: str, body: dict | None = None) -> bytes | None:
        """The page's answer, if it says yes."""
        return await asyncio.to_thread(self._ask, method, path, body and json.dumps(body))

    def _ask(self, method: str, path: str, body: str | None) -> bytes | None:
        connection = http.client.HTTPConnection("127.0.0.1", self._page, timeout=PATIENCE)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            answer = connection.getresponse()
            return answer.read() if answer.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()


async def keep_sending(route: Route, is_up: Callable[[], bool], sending: asyncio.Event, done: asyncio.Event) -> None:
    while not done.is_set():
        # No two sample times may share a millisecond.
        await asyncio.sleep(0.005 + route.chance.expovariate(1 / MEAN_GAP_UP))
        if is_up() or route.chance.random() < MEAN_GAP_UP / MEAN_GAP_DOWN:
            sending.set()
            await route.send_one()


async def kill_once(service: Service, chance: random.Random, sending: asyncio.Event) -> None:
    """One kill in five comes during the start. Of the others, half come just as a result is on its way."""
    service.start()
    draw, share = chance.random(), chance.random()
    if draw < 0.2:
        await asyncio.sleep(share * service.start_seconds)
    else:
        await service.await_page()
        await asyncio.sleep(share * LONGEST_LIFE)
        if draw < 0.6:
            sending.clear()
            await sending.wait()
            await asyncio.sleep(chance.random() * IN_FLIGHT)
    service.kill()


async def start_and_connect(service: Service) -> None:
    """Returns once every link is up and every sensor has ticked."""
    service.start()
    await service.await_page()
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        overview = json.loads(await service.ask("GET", "/api/overview") or "{}")
        links, sensors = overview.get("connections", ()), overview.get("sensors", ())
        if links and all(link["up"] for link in links) and all(sensor["forecasts"] for sensor in sensors):
            return
        await asyncio.sleep(0.2)
    raise SystemExit("the service did not connect")


async def soak(kills: int, seed: int, folder: Path, broker: int) -> bool:
    page = free_port()
    service, store = Service(folder, page), StoreReader(folder / "state")
    chance, sending, done = random.Random(seed), asyncio.Event(), asyncio.Event()

    async def act(action: dict) -> bool:
        return bool(await service.ask("POST", "/api/actions", action))

    async with lab_routes(seed, folder, broker, act) as (config, routes):
        (folder / "plant.toml").write_text(f'{config}[page]\nlisten = "127.0.0.1:{page}"\n')
        try:
            await start_and_connect(service)
            senders = [
                asyncio.create_task(keep_sending(route, lambda: service.is_up, sending, done)) for route in routes
            ]
            await asyncio.sleep(LONGEST_LIFE)
            service.kill()
            for _ in range(kills - 1):
                await kill_once(service, chance, sending)
            done.set()
            await asyncio.gather(*senders)
            await start_and_connect(service)
            await asyncio.gather(*(route.send_one() for route in routes))
            deadline = time.monotonic() + PATIENCE / 5
            while any(route.account(store)[0] for route in routes) and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
        finally:
            service.kill()
    print(f"{kills} kills, seed {seed}")
    for route in routes:
        print("{}: {} results, {} lost, {} doubled".format(route.name, len(route.confirmed), *route.account(store)))
    return all(route.confirmed and route.account(store) == (0, 0) for route in routes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="an empty folder in which to leave state and logs")
    options = parser.parse_args()
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # its server logs each client that vanishes
    with tempfile.TemporaryDirectory() as scratch, mosquitto(folder := options.keep or Path(scratch)) as port:
        sys.exit(not asyncio.run(soak(options.kills, options.seed, folder, port)))
