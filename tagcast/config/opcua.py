"""OPC UA connections, and tagcast's own server."""

from typing import Literal

from tagcast.config.base import Table, default, required


class OpcUaConnection(Table):
    """A `[connections.NAME]` table with `kind = "opcua"`."""

    kind: Literal["opcua"] = required("The protocol.")
    url: str = required("The server, as `opc.tcp://host:port`.")
    security: Literal["none"] = required("Must be stated.")
    heartbeat: str | None = default(None, "A node that receives a rising count while tagcast is alive.")


class OwnServer(Table):
    """The `[server]` table: tagcast's own read-only OPC UA server."""

    url: str = default("opc.tcp://127.0.0.1:4841", "Where it listens.")


def check_node(node: str) -> str:
    return node
