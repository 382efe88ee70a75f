"""A quick dosing plant behind an OPC UA server on loopback, for closed loops under the wall clock."""

import asyncio
import random
from contextlib import asynccontextmanager

from asyncua import Server, ua
from asyncua.common.callback import CallbackType

from tagcast.events import Sample
from tagcast.store import Store
from tagcast.times import from_datetime, to_datetime
from tests.support.dosing import TICK
from tests.support.engine import Rig
from tests.support.mosquitto import free_port
from tests.support.opcua import now, until

TYPES = ua.VariantType
NODES = {"dose": TYPES.Float, "y": TYPES.Double, "auto": TYPES.Boolean, "status": TYPES.Int16, "beat": TYPES.Int16}
NODES |= {"aim": TYPES.Double, "status2": TYPES.Int16}  # of a second sensor
FIRST_DOSE = 7.0


def quality(dose, noise):
    """It is on target at a dose of 10."""
    return 50 + 2 * (dose - 10) + noise.gauss(0, 0.1)


def give_history(plant, ticks=200):
    """Stores a past in which an operator has tried doses from 2 to 13, so that the loop has nothing left to learn."""
    noise, start = random.Random(2), (now() // TICK - ticks) * TICK
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, start)
        for left in reversed(range(ticks)):
            if left % 4 == 3:
                dose = noise.uniform(2, 13) if left > 8 else FIRST_DOSE
            time = start + (ticks - left) * TICK
            rig.step(time, [Sample("dose", time, dose), Sample("y", time, quality(dose, noise))])


class Plc:
    """Its lab samples at each tick, whenever the machine gets round to it, so a busy one does not distort the plant."""

    def __init__(self):
        self.url, self.server, self.nodes = f"opc.tcp://127.0.0.1:{free_port()}", Server(), {}
        self.writes, self.clamp = [], None
        self._doses = [(0, FIRST_DOSE)]  # each with the time from which it holds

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
        await self.set("dose", FIRST_DOSE)
        self.server.subscribe_server_callback(CallbackType.PreWrite, self._on_write)
        self.server.subscribe_server_callback(CallbackType.PostWrite, self._note_dose)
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
                written = ua.Variant(self.clamp, TYPES.Float) if self.clamp else item.Value.Value
                item.Value = ua.DataValue(written, SourceTimestamp=to_datetime(now()))

    def _note_dose(self, *_):
        data = self.server.read_attribute_value(self.nodes["dose"].nodeid)
        self._doses.append((from_datetime(data.SourceTimestamp), data.Value.Value))

    async def _lab(self):
        noise = random.Random(1)
        while True:
            sampled = (now() - 1) // TICK * TICK
            dose = next(dose for since, dose in reversed(self._doses) if since <= sampled)
            await self.set("y", quality(dose, noise), time=sampled)
            await until(lambda next_due=sampled + TICK: now() > next_due)

    def __getitem__(self, name):
        return self.server.read_attribute_value(self.nodes[name].nodeid).Value.Value

    async def set(self, name, value, status=ua.StatusCodes.Good, time=None):
        data = ua.DataValue(ua.Variant(value, NODES[name]), ua.StatusCode(status), to_datetime(time or now()))
        await self.server.write_attribute_value(self.nodes[name].nodeid, data)
        if name == "dose":
            self._note_dose()

    async def enable(self):
        """So quickly that both changes come in one delivery."""
        await self.set("auto", False)
        await self.set("auto", True)
