"""One open session: node ids by namespace URI, and calls cut to the server's limits."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from ipaddress import ip_address
from typing import Any, TypeVar
from uuid import UUID

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaStatusCodeError

from tagcast.adapters.opcua.explain import Fault
from tagcast.adapters.opcua.notes import NamespaceNotes
from tagcast.adapters.opcua.values import code_of, good_value
from tagcast.config.kinds.opcua import parse_node
from tagcast.times import SECOND, from_datetime

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_IDS = ObjectIds
_LIMITS = {
    "read": _IDS.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
    "write": _IDS.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite,
    "monitor": _IDS.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
}
_LARGEST_CALL = 500  # nodes, where a server states no limit
_TOO_LARGE = (StatusCodes.BadTooManyOperations, StatusCodes.BadResponseTooLarge)
_HALTED = (ua.ServerState.Failed, ua.ServerState.Suspended, ua.ServerState.Shutdown)


def node_id(identifier: Any, namespace: int = 0) -> ua.NodeId:
    return ua.NodeId(identifier, ua.Int16(namespace))


class Session:
    """A logged-in client, with what it has learned of the server. `notes` outlives it."""

    def __init__(self, client: Client, timeout: float, notes: NamespaceNotes) -> None:
        self.client = client
        self.may_write: Callable[[], bool] = lambda: True  # asked just before each write
        self.timeout = timeout
        self.skew: int | None = None
        self.sources_failing = False  # the server has trouble with some of its own sources, and marks those nodes Bad
        self._notes = notes
        self._namespaces: list[str] = []
        self._limits = dict.fromkeys(_LIMITS, _LARGEST_CALL)
        self._failure: Exception | None = None
        self._failed = asyncio.Event()
        client.connection_lost_callback = self._lost

    async def start(self) -> None:
        for kind, limit in zip(_LIMITS, await self.read([node_id(i) for i in _LIMITS.values()]), strict=True):
            stated = good_value(limit)
            if isinstance(stated, int) and stated > 0:
                self._limits[kind] = min(stated, self._limits[kind])
        await self.refresh()

    def fail(self, error: Exception) -> None:
        """End the session from a callback, where raising would go unseen."""
        self._failure = self._failure or error
        self._failed.set()

    async def _lost(self, error: Exception) -> None:
        self.fail(error)

    async def raise_on_failure(self) -> None:
        await self._failed.wait()
        raise self._failure or ConnectionError()

    async def refresh(self) -> None:
        """Prove that the server is alive and still means the same by each node id, and compare the clocks."""
        wanted = _IDS.Server_NamespaceArray, _IDS.Server_ServerStatus_State, _IDS.Server_ServerStatus_CurrentTime
        sent = time.time()
        namespaces, state, clock = map(good_value, await self.read([node_id(i) for i in wanted]))
        if isinstance(clock, datetime):
            self.skew = from_datetime(clock) - round((sent + time.time()) / 2 * SECOND)
        if state in _HALTED:
            raise Fault(f"the server is in the state {ua.ServerState(state).name}; put it back in operation")
        self.sources_failing = state == ua.ServerState.CommunicationFault
        if not isinstance(namespaces, list):
            raise Fault("the server does not list its namespaces; check that it has started and this user may read")
        if namespaces[: len(self._namespaces)] != self._namespaces:
            raise Fault("the server has renumbered its namespaces; connecting again")
        self._namespaces = namespaces

    def peer(self) -> str:
        """The server's IP address and port, with one name for all of loopback."""
        protocol = self.client.uaclient.protocol
        if not (protocol and protocol.transport and (peer := protocol.transport.get_extra_info("peername"))):
            raise Fault("the link has closed")
        return f"{'loopback' if ip_address(peer[0]).is_loopback else peer[0]}:{peer[1]}"

    def now(self) -> int:
        """The time by the server's clock."""
        return round(time.time() * SECOND) + (self.skew or 0)

    def resolve(self, address: str) -> ua.NodeId:
        namespace, identifier = parse_node(address)
        uri = namespace if isinstance(namespace, str) else self._notes.meaning(address, self._uri_of(namespace))
        if uri is None or uri not in self._namespaces:
            known = ", ".join(map(str, self._namespaces[1:20]))
            meant = ", which this id first meant; write the id with nsu=URI" if uri and uri != namespace else ""
            raise Fault(f"the server has no namespace {uri or namespace}{meant}; it has {known}")
        return node_id(identifier, self._namespaces.index(uri))

    def confirm(self, address: str) -> None:
        """The address has led to a node, so from now on its `ns=` index keeps the meaning that it has today."""
        namespace = parse_node(address).namespace
        if isinstance(namespace, int) and namespace and (uri := self._uri_of(namespace)):
            self._notes.confirm(address, uri)

    def _uri_of(self, index: int) -> str | None:
        return self._namespaces[index] if index < len(self._namespaces) else None

    def address(self, node: ua.NodeId) -> str:
        """The text that `resolve` reads."""
        match node.Identifier:
            case int():
                name = f"i={node.Identifier}"
            case UUID():
                name = f"g={node.Identifier}"
            case bytes():
                name = f"b={b64encode(node.Identifier).decode()}"
            case _:
                name = f"s={node.Identifier}"
        if not 0 < node.NamespaceIndex < len(self._namespaces) or not self._namespaces[node.NamespaceIndex]:
            return f"ns={node.NamespaceIndex};{name}"
        return f"nsu={self._namespaces[node.NamespaceIndex].replace('%', '%25').replace(';', '%3B')};{name}"

    async def batched(
        self, kind: str, call: Callable[[list[Request]], Awaitable[list[Answer]]], requests: Sequence[Request]
    ) -> list[Answer]:
        """One result for each request. The calls shrink further if the server's stated limit is not its real one."""
        results: list[Answer] = []
        while batch := list(requests[len(results) : len(results) + self._limits[kind]]):
            try:
                answers = await call(batch)
            except UaStatusCodeError as error:
                if error.code not in _TOO_LARGE or len(batch) == 1:
                    raise
                self._limits[kind] = len(batch) // 2
                continue
            if len(answers or []) != len(batch):
                raise Fault(f"the server answered only part of a {kind} call")
            results += answers
        return results

    async def read(
        self, nodes: Sequence[ua.NodeId], attribute: AttributeIds = AttributeIds.Value
    ) -> list[ua.DataValue]:
        return await self.batched("read", lambda batch: self.client.uaclient.read_attributes(batch, attribute), nodes)

    async def write(self, values: Sequence[tuple[ua.NodeId, ua.DataValue]]) -> list[int]:
        """The status code of each write, also where the server refuses the call as a whole."""

        async def call(batch: list[tuple[ua.NodeId, ua.DataValue]]) -> list[int]:
            if not self.may_write():
                raise Fault("another process may have taken over")
            try:
                results = await self.client.uaclient.write_attributes([n for n, _ in batch], [v for _, v in batch])
            except UaStatusCodeError as error:
                if error.code in _TOO_LARGE and len(batch) > 1:
                    raise
                return [error.code] * len(batch)
            return [code_of(result) for result in results]

        return await self.batched("write", call, values)
