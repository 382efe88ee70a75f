"""What a node is: its type, and whether tagcast can write a number to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from asyncua import ua
from asyncua.common.ua_utils import data_type_to_variant_type
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError

from tagcast.adapters.opcua.explain import Fault, explain_status
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import RANGES, code_of, good_value

_ATTRIBUTES = (
    AttributeIds.DataType,
    AttributeIds.ValueRank,
    AttributeIds.UserAccessLevel,
    AttributeIds.Value,
)
_WRITE = 1 << ua.AccessLevel.CurrentWrite


@dataclass(frozen=True)
class Variable:
    """A node that holds a value, as this user may see it."""

    node: ua.NodeId
    kind: ua.VariantType
    array: bool
    writable: bool
    data: ua.DataValue

    @property
    def type_name(self) -> str:
        return self.kind.name + "[]" * self.array


async def _kind_of(session: Session, data_type: ua.NodeId) -> ua.VariantType:
    try:
        return await data_type_to_variant_type(session.client.get_node(data_type))
    except (UaError, ValueError):
        return ua.VariantType.Variant


async def describe_nodes(session: Session, nodes: Sequence[ua.NodeId]) -> list[Variable | str]:
    """For each node, the variable or why it is none."""
    columns = [await session.read(nodes, attribute) for attribute in _ATTRIBUTES]
    kinds: dict[ua.NodeId, ua.VariantType] = {}
    found: list[Variable | str] = []
    for node, declared, rank, access, data in zip(nodes, *columns, strict=True):
        data_type = good_value(declared)
        if data_type is None:
            found.append(explain_status(code_of(declared.StatusCode) or StatusCodes.BadAttributeIdInvalid))
            continue
        if data_type not in kinds:
            kinds[data_type] = await _kind_of(session, data_type)
        kind = kinds[data_type]
        if kind in (ua.VariantType.Variant, ua.VariantType.Null):  # any type will do: keep the one it holds
            kind = ua.VariantType.Double if data.Value.Value is None else data.Value.VariantType
        array = isinstance(data.Value.Value, list) or (good_value(rank) or -1) > 0
        level = good_value(access)
        found.append(Variable(node, kind, array, level is None or bool(level & _WRITE), data))
    return found


async def find_targets(
    session: Session,
    addresses: Sequence[str],
    booleans: Collection[str | None] = (),
    chances: Collection[str | None] = (),
) -> dict[str, Variable | str]:
    """For each address, a variable that takes a number, or what is wrong and what to do.

    `booleans` may also be of that type. `chances` receive probabilities, which a whole number would round to "never"
    or "surely".
    """
    targets: dict[str, Variable | str] = {}
    nodes: dict[str, ua.NodeId] = {}
    for address in addresses:
        try:
            nodes[address] = session.resolve(address)
        except Fault as fault:
            targets[address] = str(fault)
    for address, found in zip(nodes, await describe_nodes(session, list(nodes.values())), strict=True):
        if isinstance(found, str):
            targets[address] = found
            continue
        session.confirm(address)
        if (
            found.array
            or found.kind not in RANGES
            or (found.kind == ua.VariantType.Boolean and address not in booleans)
        ):
            targets[address] = f"the node's type is {found.type_name}; use a node that holds one number"
        elif address in chances and found.kind not in (ua.VariantType.Float, ua.VariantType.Double):
            targets[address] = f"the node's type is {found.type_name}; a probability needs a Float or a Double"
        else:
            targets[address] = found if found.writable else explain_status(StatusCodes.BadNotWritable)
    return targets
