"""The real service against a real OPC UA server on loopback, under the wall clock."""

import asyncio
import random
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import pytest
from asyncua import Server, ua
from asyncua.common.callback import CallbackType

from tagcast.config import Plant
from tagcast.control.findings import Review
from tagcast.events import Advice
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.service.service import Service
from tagcast.wording.loop import describe_loop
from tests.support.dosing import plant_tables
from tests.support.mosquitto import free_port
from tests.support.opcua import in_loop, until

TYPES = ua.VariantType
NODES = {"dose": TYPES.Float, "y": TYPES.Double, "auto": TYPES.Boolean, "status": TYPES.Int16, "beat": TYPES.Int16}
NODES |= {"aim": TYPES.Double, "status2": TYPES.Int16}  # of a second sensor


class Plc:
    """Quality is on target at a dose of 10."""

    def __init__(self):
        self.url, self.server, self.nodes = f"opc.tcp://127.0.0.1:{free_port()}", Server(), {}
        self.writes, self.clamp = [], None

    @asynccontextmanager
    async def serving(self):
        await self.server.init()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        await self.server.register_namespace("urn:plant")
        for name, kind in NODES.items():
            node = await self.server.nodes.objects.add_variable(
                f"ns=2;s={name}", name, ua.get_default_value(kind), kind
            )
            await node.set_writable()
            self.nodes[name] = node
        await self.set("dose", 7.0)
        await self.set("y", 44.0)
        self.server.subscribe_server_callback(CallbackType.PreWrite, self._on_write)
        async with self.server:
            lab = asyncio.create_task(self._lab())
            try:
                yield self
            finally:
                lab.cancel()

    def _on_write(self, event, _):
        for item in event.request_params.NodesToWrite:
            if item.NodeId == self.nodes["dose"].nodeid and item.AttributeId == ua.AttributeIds.Value:
                self.writes.append(item.Value.Value.Value)
                if self.clamp:
                    item.Value = ua.DataValue(ua.Variant(self.clamp, TYPES.Float))

    async def _lab(self):
        noise = random.Random(1)
        while True:
            await self.set("y", 50 + 2 * (self["dose"] - 10) + noise.gauss(0, 0.1))
            await asyncio.sleep(0.15)

    def __getitem__(self, name):
        return self.server.read_attribute_value(self.nodes[name].nodeid).Value.Value

    async def set(self, name, value, status=ua.StatusCodes.Good):
        data = ua.DataValue(ua.Variant(value, NODES[name]), ua.StatusCode(status), datetime.now(UTC))
        await self.server.write_attribute_value(self.nodes[name].nodeid, data)

    async def enable(self):
        """So quickly that both changes come in one delivery."""
        await self.set("auto", False)
        await self.set("auto", True)


@asynccontextmanager
async def running(plc, folder, *listeners):
    tables = plant_tables(plc.url)
    tables["sensors"]["y"]["known"] = {"dose": {"gain": [1.5, 2.5]}}  # so that no ramp is taken for a tank's
    with Service(Plant.model_validate(tables, context={"folder": folder})) as service:
        moves = []
        service.listeners.extend(listeners)
        service.listeners.append(
            lambda each: isinstance(each, Advice) and each.advised not in (None, each.current) and moves.append(each)
        )

        async def stays_advisory(status, words):
            await until(
                lambda: plc["status"] == status and "y" in service.loops and words in describe_loop(service.loops["y"])
            )
            writes, advised = len(plc.writes), len(moves)
            await until(lambda: len(moves) > advised + 2)
            assert (len(plc.writes), plc["status"]) == (writes, status)

        task = asyncio.create_task(service.run([close_loops]))
        try:
            yield stays_advisory
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


@in_loop
async def test_the_loop_closes_drops_and_waits_to_be_enabled_again(tmp_path, caplog, monkeypatch):
    # A busy machine distorts so quick a plant, and results then object to the advice. test_loop_guard.py has that drop.
    monkeypatch.setattr(Review, "objections", ())
    at_rest = asyncio.Event()

    def note_rest(message):
        if isinstance(message, Advice) and message.advised == message.current:
            at_rest.set()

    async with Plc().serving() as plc:
        async with running(plc, tmp_path, note_rest) as stays_advisory:
            await stays_advisory(0, "auto is off")
            assert not plc.writes
            beat = plc["beat"]

            await plc.set("auto", True)
            await until(lambda: abs(plc["dose"] - 10) < 0.5 and plc["status"] == 1)  # it may hold for a moment
            assert plc["beat"] > beat > 0
            assert plc.writes[0] == pytest.approx(7.5, abs=0.5)

            at_rest.clear()
            # A move between a write and its read-back would drop the loop for that reason instead.
            await asyncio.wait_for(at_rest.wait(), 60)
            await plc.set("dose", 3.0)
            await stays_advisory(2, "moved to 3 by someone else")
            assert "moved to 3 by someone else" in caplog.text
            await plc.set("dose", 3.0)

            plc.clamp = 3.0
            await plc.enable()
            await stays_advisory(2, "dose reads 3 after")

            plc.clamp = None
            await plc.nodes["dose"].set_writable(False)
            await plc.enable()
            await stays_advisory(2, "cannot move dose")
            await plc.nodes["dose"].set_writable()

            await plc.enable()
            await until(lambda: plc["status"] == 1)
            await plc.set("auto", True, ua.StatusCodes.BadSensorFailure)
            await plc.set("auto", True)
            await stays_advisory(2, "auto is bad")

            await plc.enable()
            await until(lambda: plc["status"] == 1)
        assert (plc["status"], plc["beat"]) == (0, 0)

        await plc.set("dose", 3.0)
        async with running(plc, tmp_path) as stays_advisory:
            await stays_advisory(2, "has just started")
            await plc.enable()
            await until(lambda: plc["dose"] != 3.0)
