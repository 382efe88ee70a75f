"""A stand-in PLC on node-opcua, a cable to cut, and a running client to watch."""

import asyncio
import functools
import json
import math
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tagcast.adapters.base import Outlet, Wiring
from tagcast.adapters.opcua import OpcUaClient
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.config.tags import Output, Tag
from tagcast.events import Forecast
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import LoopCause
from tests.support.mosquitto import find_program, free_port, need

PEERS = Path(__file__).parents[1] / "peers"


def in_loop(test):
    """Runs an async test."""

    @functools.wraps(test)
    def run(*args, **named):
        asyncio.run(test(*args, **named))

    return run


async def until(condition, timeout=60):
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.02)


async def until_seen_off(service, sensor):
    """Only then can the enable tag close the loop. A loop is also advisory while that tag is unread."""
    off = LoopCause.ENABLE_OFF
    await until(lambda: sensor in service.loops and any(each.code == off for each in service.loops[sensor].reasons))


def now():
    return round(time.time() * 1000)


def node(name):
    return f"nsu=urn:plant;s={name}"


def outlet(horizon="0s", fail_value=None, **nodes):
    output = Output(to="plc", horizon=horizon, fail_value=fail_value, **{key: node(n) for key, n in nodes.items()})
    return Outlet(output, "basicity", (0, output.horizon))


def forecast(value, status="good", life=600_000, horizon=0):
    lower, upper = (None, None) if value is None else (value - 1, value + 1)
    return Forecast(now(), "basicity", horizon, value, lower, upper, status, (Reason(Cause.LAB_HELD),), now() + life)


def connection(url, **settings):
    return OpcUaConnection(**{"kind": "opcua", "url": url, "security": "none", "timeout": "20s"} | settings)


def wiring(state_dir, tags=(), outlets=(), deliver=print, **settings):
    """`tags` is a list of node names, or a dict from tag to node id."""
    nodes = tags if isinstance(tags, dict) else {name: node(name) for name in tags}
    tables = {name: Tag.model_validate({"from": "plc", "node": address}) for name, address in nodes.items()}
    return Wiring("plc", tables, outlets, deliver, state_dir, **{"interval": 100} | settings)


class Watched(OpcUaClient):
    """A client that keeps what it delivers."""

    def __init__(self, config, state_dir, tags=(), outlets=(), **settings):
        self.samples, self.lab = [], next(iter(tags), None)
        super().__init__(config, wiring(state_dir, tags, outlets, self.samples.append, **settings))

    def of(self, tag, kind=None):
        return [sample for sample in self.samples if sample.tag == tag and kind in (None, sample.kind)]

    def values(self, tag, kind=None):
        """With None in place of NaN."""
        found = [sample.value for sample in self.of(tag, kind)]
        return [None if isinstance(value, float) and math.isnan(value) else value for value in found]

    async def sees(self, tag, value):
        await until(lambda: self.values(tag)[-1:] == [value])

    async def __aenter__(self):
        self._task = asyncio.create_task(self.run())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def up(self):
        await until(lambda: self.health.up)


class Plc:
    """tests/peers/opcua-server.js. Its commands are methods: `plc.add(name="a")`."""

    def __init__(self, folder, port=None, namespaces=("urn:plant",), password=None, **limits):
        need((PEERS / "node_modules" / "node-opcua").exists(), "node-opcua (`npm install` in tests/peers)")
        self.port = port or free_port()
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        settings = {"folder": str(folder), "port": self.port, "namespaces": namespaces, "password": password}
        command = [find_program("node"), PEERS / "opcua-server.js", json.dumps(settings | {"limits": limits})]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self._answer()

    def _answer(self):
        for line in self._process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        raise RuntimeError("the node-opcua server has ended")

    def __getattr__(self, command):
        def call(name=None, *values, **given):
            print(json.dumps({"command": command, "name": name, "values": values} | given), file=self._process.stdin)
            self._process.stdin.flush()
            return self._answer()

        return call

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


class Cable:
    """A TCP relay that can be cut, made to swallow everything, or slowed."""

    def __init__(self, port):
        self.state = "whole"
        self.delay = 0
        self._port = port
        self._ends = []

    def cut(self):
        self.state = "cut"
        for end in self._ends:
            end.transport.abort()

    async def relay(self, reader, writer):
        self._ends.append(writer)
        if self.state == "cut":
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._ends.append(far_writer)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._pump(reader, far_writer, False), self._pump(far_reader, writer, True))
        return None

    async def _pump(self, reader, writer, slowed):
        loop = asyncio.get_running_loop()
        due = 0
        with suppress(OSError):
            while chunk := await reader.read(65536):
                due = max(due + 1e-6, loop.time() + self.delay * slowed)
                if self.state == "whole":
                    loop.call_at(due, lambda chunk=chunk: writer.is_closing() or writer.write(chunk))
        loop.call_at(due + 1e-6, writer.close)


@asynccontextmanager
async def cable_to(plc):
    cable = Cable(plc.port)
    server = await asyncio.start_server(cable.relay, "127.0.0.1", 0)
    cable.url = f"opc.tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield cable
    finally:
        server.close()
        cable.cut()
