"""Looks at a server without changing it, for `tagcast browse` and `tagcast check`."""

from dataclasses import dataclass
from pathlib import Path

from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from tagcast.adapters.base import Wiring
from tagcast.adapters.opcua.dialer import Dialer
from tagcast.adapters.opcua.nodes import Variable, describe_nodes, find_targets
from tagcast.adapters.opcua.session import Session, node_id
from tagcast.adapters.opcua.values import NOT_GOOD, code_of, decode, encode, without_flags
from tagcast.config.kinds.opcua import OpcUaConnection, check_url
from tagcast.errors import UserError
from tagcast.reasons import Reason
from tagcast.reasons.connections import OutputProblem
from tagcast.times import format_time

_VISITS_PER_FIND = 10  # bounds the walk through a server that is mostly folders
_DEEPEST = 32  # levels; ends a chain of references that never repeats
_PAGE = 1000  # references in one answer


@dataclass(frozen=True)
class FoundVariable:
    """One variable of a server."""

    path: str
    node: str  # ready to paste into plant.toml
    type: str
    value: str  # as text; the name of the status in brackets, if that is not Good
    writable: bool


async def probe_outputs(config: OpcUaConnection, wiring: Wiring) -> dict[str, Reason | None]:
    """For each output node and the heartbeat: None if tagcast can write to it, else what is wrong and what to do."""
    outputs = [outlet.output for outlet in wiring.outlets]
    addresses = [address for output in outputs for address in output.nodes]
    beat = [config.heartbeat] if config.heartbeat else []
    if not addresses + beat:
        return {}
    dialer = Dialer(config, wiring.state_dir)
    try:
        async with dialer.visit() as session:
            targets = await find_targets(session, beat, booleans=beat)
            booleans, chances = [each.sample_due_node for each in outputs], [each.off_spec_node for each in outputs]
            targets |= await find_targets(session, addresses, booleans, chances)
    except UserError as error:
        return dict.fromkeys(addresses + beat, Reason(OutputProblem.UNWRITABLE, detail=str(error)))
    verdicts = {
        address: Reason(OutputProblem.UNWRITABLE, detail=found) if isinstance(found := targets[address], str) else None
        for address in addresses + beat
    }
    for output in outputs:
        for address in output.number_nodes:
            target = targets[address]
            if isinstance(target, Variable) and output.fail_value is not None:
                try:
                    encode(output.fail_value, target.kind)
                except ValueError as error:
                    verdicts[address] = Reason(OutputProblem.DOES_NOT_FIT, detail=f"the fail_value {error}")
    return verdicts


async def browse(url: str, config: OpcUaConnection | None, state_dir: Path, limit: int) -> list[FoundVariable]:
    """The first `limit` variables under Objects. Without a config, it connects anonymously and unencrypted."""
    try:
        url = check_url(url)
    except ValueError as error:
        raise UserError(str(error)) from None
    if config and config.url != url and config.security == "none" and config.password:
        raise UserError(f"the login for {config.url} is not sent to another server; browse that address")
    config = (
        config.model_copy(update={"url": url}) if config else OpcUaConnection(kind="opcua", url=url, security="none")
    )
    async with Dialer(config, state_dir).visit() as session:
        paths = await _walk(session, limit)
        variables = await describe_nodes(session, list(paths))
        return [
            FoundVariable(path, session.address(one.node), one.type_name, _shown(one), one.writable)
            for path, one in zip(paths.values(), variables, strict=True)
            if isinstance(one, Variable)
        ]


async def _walk(session: Session, limit: int) -> dict[ua.NodeId, str]:
    """Depth first, so that the variables of one folder stay together."""
    found: dict[ua.NodeId, str] = {}
    seen: set[ua.NodeId] = set()
    most = max(_PAGE, limit * _VISITS_PER_FIND)
    ahead: list[tuple[ua.NodeId, tuple[str, ...], bool]] = [(node_id(ObjectIds.ObjectsFolder), (), False)]
    while ahead and len(found) < limit and len(seen) < most:
        node, path, is_variable = ahead.pop()
        if node in seen or len(path) > _DEEPEST:
            continue
        seen.add(node)
        if is_variable:
            found[node] = "/".join(path)
        for child in reversed(await _children(session, node, most)):
            # Namespace 0 holds the server's own workings, and a variable's properties are its unit and the like.
            is_property = is_variable and child.ReferenceTypeId == node_id(ObjectIds.HasProperty)
            if child.NodeId.NamespaceIndex and not is_property:
                target = node_id(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
                ahead.append((target, (*path, child.BrowseName.Name or ""), child.NodeClass == ua.NodeClass.Variable))
        del ahead[:-most]
    return found


async def _children(session: Session, node: ua.NodeId, most: int) -> list[ua.ReferenceDescription]:
    wanted = ua.BrowseDescription(
        NodeId=node,
        BrowseDirection=ua.BrowseDirection.Forward,
        ReferenceTypeId=node_id(ObjectIds.HierarchicalReferences),
        IncludeSubtypes=True,
        NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
        ResultMask=ua.BrowseResultMask.All,
    )
    services = session.client.uaclient
    (page,) = await services.browse(ua.BrowseParameters(RequestedMaxReferencesPerNode=_PAGE, NodesToBrowse=[wanted]))
    children = list(page.References or [])
    while page.ContinuationPoint:
        enough = len(children) >= most or not page.References
        pages = await services.browse_next(ua.BrowseNextParameters(enough, [page.ContinuationPoint]))
        if enough or not pages:
            break
        page = pages[0]
        children += page.References or []
    return children


def _shown(variable: Variable) -> str:
    code = code_of(variable.data.StatusCode)
    if code & NOT_GOOD:
        return f"({ua.StatusCode(ua.UInt32(without_flags(code))).name})"
    value = decode(variable.data)
    if isinstance(value, float) and variable.kind == ua.VariantType.DateTime:
        return format_time(round(value))
    if isinstance(value, float):
        return f"{value:.7g}" if variable.kind == ua.VariantType.Float else f"{value:.15g}"
    return (value or "")[:200]
