"""tagcast's own read-only OPC UA server, for sites that allow no writes to the PLC."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from asyncua import ua
from asyncua.common.node import Node
from asyncua.crypto.permission_rules import SimpleRoleRuleset, User, UserRole
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes
from cryptography.hazmat.primitives.serialization import Encoding

from tagcast.adapters.opcua.certificates import OwnCertificate, load_certificate
from tagcast.adapters.opcua.queues import Indication, OutputQueue, until_due
from tagcast.adapters.opcua.session import node_id
from tagcast.config.server import OwnServer
from tagcast.errors import UserError
from tagcast.events import STATUSES, Advice, Forecast
from tagcast.times import format_duration, parse_duration, to_datetime

NAMESPACE = "urn:tagcast"
_INDEX = 2  # after the standard's namespace and the server's own
_LONGEST_SLEEP = 60  # seconds; any would do, as a message or an expiry ends it

_TYPES, _CODES = ua.VariantType, StatusCodes
_COMMON = {"Status": _TYPES.Int32, "Reason": _TYPES.String, "Time": _TYPES.DateTime, "ValidUntil": _TYPES.DateTime}
_FORECAST = dict.fromkeys(("Value", "Lower", "Upper", "OffSpec"), _TYPES.Double) | {"Heat": _TYPES.String}
_FORECAST |= {"SampleDue": _TYPES.Boolean} | _COMMON
_ADVICE = {"Advised": _TYPES.Double, "Current": _TYPES.Double, "Expects": _TYPES.String} | _COMMON
_QUALITY = {"good": _CODES.Good, "uncertain": _CODES.UncertainSubNormal, "bad": _CODES.BadNoData}
_ENCRYPTED = [
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
]
_CHANGES = {
    node_id(ObjectIds.WriteRequest_Encoding_DefaultBinary),
    node_id(ObjectIds.CallRequest_Encoding_DefaultBinary),
}


@dataclass(frozen=True)
class Published:
    """What one sensor shows."""

    horizons: tuple[int, ...] = (0,)
    advised_tags: tuple[str, ...] = ()
    unit: str = ""


class _Readers(UserManager):
    """Nobody is an admin. With a list of certificates, only their holders get in."""

    def __init__(self, trusted: list[bytes]) -> None:
        self._trusted = trusted

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        admitted = not self._trusted or certificate in self._trusted
        return User(role=UserRole.User) if admitted else None


class _ReadOnly(SimpleRoleRuleset):
    def check_validity(self, user: User, action_type_id: ua.NodeId, body: Any) -> bool:
        return action_type_id not in _CHANGES and bool(super().check_validity(user, action_type_id, body))  # type: ignore[no-untyped-call]


def _id(*path: str) -> ua.NodeId:
    return node_id(".".join(part.replace("%", "%25").replace(".", "%2E") for part in path), _INDEX)


def _folder_of(sensor: str, part: int | str) -> tuple[str, ...]:
    """Where a horizon, or the advice for a tag, is found.

    >>> _folder_of("basicity", 0), _folder_of("basicity", 3_600_000), _folder_of("basicity", "lime")
    (('basicity',), ('basicity', '1h'), ('basicity', 'Advice', 'lime'))
    """
    if isinstance(part, str):
        return sensor, "Advice", part
    label = format_duration(part)
    return (sensor, label if parse_duration(label) == part else f"{part}ms") if part else (sensor,)


def _variables(part: int | str) -> dict[str, ua.VariantType]:
    return _ADVICE if isinstance(part, str) else _FORECAST


def _contents(message: Forecast | Advice | None, absent: str) -> dict[str, Any]:
    if message is None:
        return {"Status": STATUSES.index("bad"), "Reason": absent}
    common = {
        "Status": STATUSES.index(message.status),
        "Reason": message.reason,
        "Time": to_datetime(message.time),
        "ValidUntil": to_datetime(message.valid_until),
    }
    if isinstance(message, Advice):
        return common | {"Advised": message.advised, "Current": message.current, "Expects": message.expects}
    numbers = {"Value": message.value, "Lower": message.lower, "Upper": message.upper, "OffSpec": message.off_spec}
    return common | numbers | {"Heat": message.heat or "", "SampleDue": message.sample_due}


class OwnOpcUaServer:
    """Serves each sensor as a folder under Objects. `ready` is set once it listens."""

    def __init__(self, config: OwnServer, sensors: Mapping[str, Published], state_dir: Path, data_clock: bool) -> None:
        self.ready = asyncio.Event()
        self._config = config
        self._trusted = [load_certificate(path).public_bytes(Encoding.DER) for path in config.trusted_clients]
        self._identity = OwnCertificate.kept_in(state_dir, "server") if config.security == "encrypt" else None
        self._posted = asyncio.Event()
        self._data_clock = data_clock
        self._queues: dict[tuple[str, int | str], OutputQueue] = {}
        self.rewire(sensors)

    def rewire(self, sensors: Mapping[str, Published]) -> None:
        """Serve these from now on. What stays the same keeps its nodes and values."""
        keys: list[tuple[str, int | str]] = []
        for name, sensor in sensors.items():
            parts: list[int | str] = [0, *sensor.horizons, *sensor.advised_tags]
            keys += [(name, part) for part in parts]
        self._queues = {key: self._queues.get(key) or OutputQueue(self._data_clock) for key in keys}
        self._sensors = dict(sensors)
        self._posted.set()

    def publish(self, message: Forecast | Advice) -> None:
        part = message.horizon if isinstance(message, Forecast) else message.tag
        queue = self._queues.get((message.sensor, part))
        if queue:
            queue.put(message)
            self._posted.set()

    async def run(self) -> None:
        """Serve until cancelled. Raises UserError if it cannot listen."""
        # Building takes seconds without a pause, which would hold up the ticks.
        self._nodes: dict[tuple[str, ...], Node] = {}
        self._arranged: dict[str, Published] = {}
        server = await asyncio.to_thread(lambda: asyncio.run(self._build()))
        try:
            await server.start()
        except OSError as error:
            raise UserError(
                f"tagcast's OPC UA server cannot listen on {self._config.url} ({error.strerror}); "
                "stop the program that uses the port, or set another url under [server]"
            ) from None
        try:
            self.ready.set()
            while True:
                if self._arranged is self._sensors:
                    await until_due(self._queues.values(), self._posted, _LONGEST_SLEEP)
                await self._arrange(server)
                for key, queue in self._queues.items():
                    if queue.due() and _folder_of(*key) in self._nodes:
                        message = queue.take().message
                        assert not isinstance(message, Indication)
                        await self._show(server, *key, message, "the last value has expired")
        finally:
            self.ready.clear()
            await server.stop()

    async def _build(self) -> Server:
        server = Server(user_manager=_Readers(self._trusted))
        server.name = server.manufacturer_name = "tagcast"
        server.product_uri = NAMESPACE
        await server.init()
        await server.set_application_uri(self._identity.uri if self._identity else f"{NAMESPACE}:server")
        await server.register_namespace(NAMESPACE)
        server.set_endpoint(self._config.url)
        server.allow_remote_admin(False)
        server.set_identity_tokens([ua.AnonymousIdentityToken])
        server.set_security_policy(_ENCRYPTED if self._identity else [ua.SecurityPolicyType.NoSecurity], _ReadOnly())  # type: ignore[no-untyped-call]
        if self._identity:
            await server.load_certificate(self._identity.certificate)
            await server.load_private_key(self._identity.key)
        await self._arrange(server)
        return server

    async def _arrange(self, server: Server) -> None:
        """Adds and deletes nodes, so that they match the sensors."""
        if self._arranged is self._sensors:
            return
        sensors, keys, nodes = self._sensors, list(self._queues), self._nodes
        wanted: dict[tuple[str, ...], ua.VariantType | None] = {}  # None for a folder, which precedes what it holds
        for sensor, part in keys:
            path = _folder_of(sensor, part)
            wanted |= {path[:depth]: None for depth in range(1, len(path) + 1)}
            wanted |= {(*path, name): kind for name, kind in _variables(part).items()}
        wanted |= {(sensor, "Unit"): _TYPES.String for sensor in sensors}
        await server.delete_nodes([nodes.pop(path) for path in list(reversed(nodes)) if path not in wanted])
        new = [key for key in keys if _folder_of(*key) not in nodes]
        for path, kind in wanted.items():
            if path not in nodes:
                parent, names = nodes.get(path[:-1], server.nodes.objects), (_id(*path), _name(path[-1]))
                if kind is None:
                    nodes[path] = await parent.add_folder(*names)
                else:
                    nodes[path] = await parent.add_variable(*names, ua.get_default_value(kind), kind)
        for key in new:
            await self._show(server, *key, None, "nothing has been issued yet")
        for sensor, published in sensors.items():
            await server.write_attribute_value(_id(sensor, "Unit"), ua.DataValue(ua.Variant(published.unit)))
        self._arranged = sensors

    @staticmethod
    async def _show(
        server: Server, sensor: str, part: int | str, message: Forecast | Advice | None, absent: str
    ) -> None:
        """The numbers carry the status as their own code. No client is served between two of these writes."""
        contents, path, now = _contents(message, absent), _folder_of(sensor, part), datetime.now(UTC)
        stamp = to_datetime(message.time) if message else now
        for name, kind in _variables(part).items():
            value = contents.get(name)
            code = _CODES.BadNoData if value is None else _CODES.Good
            if message and value is not None and kind == _TYPES.Double:
                value, code = float(value), _QUALITY[message.status]
            variant = ua.Variant() if value is None else ua.Variant(value, kind)
            data = ua.DataValue(variant, ua.StatusCode(ua.UInt32(code)), stamp, now)  # type: ignore[arg-type]
            await server.write_attribute_value(_id(*path, name), data)


def _name(text: str) -> ua.QualifiedName:
    return ua.QualifiedName(text, _INDEX)
