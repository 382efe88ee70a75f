"""A plant as an OPC UA server.

asyncua offers no public way to tell what a subscriber has yet to take, so `_Subscribers` alone reads its internals.
"""

import asyncio
import itertools
import logging
import math
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.common.callback import CallbackType
from asyncua.common.node import Node
from asyncua.server.address_space import AttributeService
from asyncua.server.server import Server
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes

from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.simulator import addresses
from tagcast.simulator.plant import PlantSource, TagInfo
from tagcast.times import to_datetime

HISTORY = 2880  # values kept for each tag

_VALUE = AttributeIds.Value
_DOUBLE, _INT = ua.VariantType.Double, ua.VariantType.Int32
_OUTPUTS = {"Value": _DOUBLE, "Lower": _DOUBLE, "Upper": _DOUBLE, "Status": _INT}
_ADVICE_OUTPUTS = {"Advice": _DOUBLE, "AdviceStatus": _INT, "LoopStatus": _INT, "LoopHeartbeat": _INT}


def _status(code: int) -> ua.StatusCode:
    return ua.StatusCode(ua.UInt32(code))


class _Subscribers:
    """The connected clients' subscriptions to the plant's tags."""

    def __init__(self, server: Any, tags: Collection[ua.NodeId]) -> None:
        self._server, self._tags = server, tags
        self.count = 0  # of the monitored items created so far
        server.subscribe_server_callback(CallbackType.ItemSubscriptionCreated, self._on_items)

    def _connected(self) -> list[Any]:
        # The subscription of a client that was killed lives on for a while, and must not hold the plant up.
        links = [client.processor.get_publish_request for client in self._server.bserver.clients if client.processor]
        subscriptions = self._server.iserver.subscription_service.subscriptions.values()
        return [subscription for subscription in subscriptions if subscription.pub_request_callback in links]

    def _on_items(self, event: Any, _dispatcher: object) -> None:
        subscription = self._server.iserver.subscription_service.subscriptions[event.request_params.SubscriptionId]
        for result in event.response_params:
            item = subscription.monitored_item_srv._monitored_items.get(result.MonitoredItemId)
            if item and item.read_value_id.NodeId in self._tags:
                self.count += 1
                if not item.filter:  # a value that repeats is a sample all the same
                    item.filter = ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp)

    def _behind(self) -> list[Any]:
        return [each for each in self._connected() if each._publishing_enabled and each._triggered_datachanges]

    async def flush(self) -> None:
        """Send what is queued now, and wait for any client that is not ready for it."""
        for subscription in self._behind():
            await subscription.publish_results()
        while self._behind():
            await asyncio.sleep(0.001)


class _Setpoints(AttributeService):
    """Hands clients' writes to the plant, which may refuse them."""

    def __init__(self, server: Server, plant: PlantSource, tags: dict[ua.NodeId, str]) -> None:
        super().__init__(server.iserver.aspace)
        self._plant, self._tags = plant, tags

    async def write(self, params: ua.WriteParameters, *user: Any, **named: Any) -> list[ua.StatusCode]:
        results = []
        for item in params.NodesToWrite:
            if item.NodeId in self._tags and item.AttributeId == _VALUE:
                results.append(_status(self._move(item)))
            else:
                results += await super().write(ua.WriteParameters(NodesToWrite=[item]), *user, **named)
        return results

    def _move(self, item: ua.WriteValue) -> int:
        variant = item.Value.Value
        if variant is None or variant.VariantType != _DOUBLE or variant.is_array:
            return StatusCodes.BadTypeMismatch
        if item.Value.StatusCode is not None and not item.Value.StatusCode.is_good():
            return StatusCodes.BadWriteNotSupported
        try:
            self._plant.write(self._tags[item.NodeId], variant.Value)
        except UserError:
            return StatusCodes.BadOutOfRange
        # It reads back at once, but subscribers hear of it with the next row, when it takes effect.
        shown = _data_value(variant.Value, self._plant.now, self._plant.now)
        self._aspace.set_attribute_value_callback(item.NodeId, _VALUE, lambda *_: shown)
        return StatusCodes.Good


def _data_value(value: float | str, sampled: int, sent: int) -> ua.DataValue:
    good = isinstance(value, str) or math.isfinite(value)
    stamps: list[Any] = [to_datetime(sampled), to_datetime(sent)]
    status = _status(StatusCodes.Good if good else StatusCodes.BadSensorFailure)
    return ua.DataValue(ua.Variant(value if good else None), status, *stamps)


class OpcUaOutlet:
    """Sends a plant's samples through the running server, and keeps them as its history."""

    def __init__(self, server: Server, plant: PlantSource, nodes: dict[str, ua.NodeId], url: str) -> None:
        self.url = url
        self._server, self._plant, self._nodes = server, plant, nodes
        self._subscribers = _Subscribers(server, set(nodes.values()))

    def subscriptions(self) -> int:
        return self._subscribers.count

    async def send(self, samples: list[Sample]) -> None:
        # A publish response keeps no order between tags, so each time stamp gets a response of its own.
        for time, together in itertools.groupby(samples, lambda sample: sample.time):
            for sample in together:
                value = _data_value(sample.value, self._plant.now if time is None else time, self._plant.now)
                await self._server.write_attribute_value(self._nodes[sample.tag], value)
                await self._server.iserver.history_manager.storage.save_node_value(self._nodes[sample.tag], value)
            await self._subscribers.flush()


@asynccontextmanager
async def open_opcua(plant: PlantSource, url: str) -> AsyncIterator[OpcUaOutlet]:
    host, port = _split(url)
    port = addresses.free_port(host, port)
    # It warns that an open server has no certificate, and logs a traceback for errors that are reported here.
    logging.getLogger("asyncua.server.server").setLevel(logging.CRITICAL)
    server = Server()
    await server.init()
    server.set_endpoint(addresses.join_url("opc.tcp", host, port))
    server.set_server_name(f"tagcast simulator: {plant.name}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    server.allow_remote_admin(False)
    nodes = await _add_nodes(server, plant)
    setpoints = {nodes[name]: name for name, tag in plant.tags.items() if tag.writable}
    server.iserver.attribute_service = _Setpoints(server, plant, setpoints)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    outlet = OpcUaOutlet(server, plant, nodes, addresses.join_url("opc.tcp", reachable, port))
    try:
        await server.start()
    except OSError as error:
        raise addresses.cannot_listen(host, port, error) from error
    try:
        yield outlet
    finally:
        await server.stop()


def _split(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme == "opc.tcp" and "@" not in url:
            return parts.hostname or "127.0.0.1", 4840 if parts.port is None else parts.port
    except ValueError:
        pass
    raise UserError(f"--opcua: expected a URL such as {addresses.OPCUA_URL}")


async def _add_nodes(server: Server, plant: PlantSource) -> dict[str, ua.NodeId]:
    index: Any = await server.register_namespace(addresses.NAMESPACE)

    def names(identifier: Any, shown: str) -> tuple[ua.NodeId, ua.QualifiedName]:
        return ua.NodeId(identifier, index), ua.QualifiedName(shown, index)

    async def add(folder: Node, identifier: str, shown: str, kind: ua.VariantType, writable: bool) -> Node:
        variable = await folder.add_variable(*names(identifier, shown), ua.get_default_value(kind), kind)
        waiting = ua.DataValue(StatusCode=_status(StatusCodes.BadWaitingForInitialData))
        await server.write_attribute_value(variable.nodeid, waiting)
        await variable.set_writable(writable)
        return variable

    nodes = {}
    folder = await server.nodes.objects.add_folder(*names("Plant", "Plant"))
    for name, tag in plant.tags.items():
        kind = ua.VariantType.String if tag.text else _DOUBLE
        variable = await add(folder, addresses.tag_id(name), name, kind, tag.writable)
        await _describe(server, variable, tag)
        nodes[name] = variable.nodeid

    folder = await server.nodes.objects.add_folder(*names("Tagcast", "Tagcast"))
    for sensor, keys in plant.sensors.items():
        outputs = _OUTPUTS | (_ADVICE_OUTPUTS if "advice" in keys else {})
        for move in keys.get("advice", {}).get("also", ()):
            parts = addresses.advice_parts(move["tag"])
            outputs |= {parts["node"]: _DOUBLE, parts["status_node"]: _INT}
        for part, kind in outputs.items():
            await add(folder, addresses.output_id(sensor, part), f"{sensor}.{part}", kind, True)
    await add(folder, addresses.HEARTBEAT, "Heartbeat", _INT, True)
    enable = await add(folder, addresses.ENABLE, "Enable", ua.VariantType.Boolean, True)
    await server.write_attribute_value(enable.nodeid, ua.DataValue(ua.Variant(False)))
    return nodes


async def _describe(server: Server, variable: Node, tag: TagInfo) -> None:
    text = ua.LocalizedText(tag.description)
    await variable.write_attribute(AttributeIds.Description, ua.DataValue(ua.Variant(text)))
    if tag.unit:
        unit = ua.EUInformation(UnitId=ua.Int32(-1), DisplayName=ua.LocalizedText(tag.unit))
        any_id = ua.NodeId(NamespaceIndex=variable.nodeid.NamespaceIndex)
        await variable.add_property(any_id, ua.QualifiedName("EngineeringUnits"), unit)
    await variable.write_attribute(AttributeIds.Historizing, ua.DataValue(ua.Variant(True)))
    for level in (AttributeIds.AccessLevel, AttributeIds.UserAccessLevel):
        await variable.set_attr_bit(level, ua.AccessLevel.HistoryRead)
    await server.iserver.history_manager.storage.new_historized_node(variable.nodeid, None, HISTORY)
