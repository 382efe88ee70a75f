"""Sparkplug B connections."""

from typing import Literal, Self

from pydantic import model_validator

from tagcast.config.base import default, required
from tagcast.config.connection import AddressKeys, Capability
from tagcast.config.kinds.mqtt import Broker, Id


class SparkplugConnection(Broker):
    """A `[connections.NAME]` table with `kind = "sparkplug"`."""

    capabilities = Capability.VOUCHES_FOR_SILENCE | Capability.BROWSE
    tag_keys = AddressKeys(("metric", "device"))
    output_keys = AddressKeys(("metric",))

    kind: Literal["sparkplug"] = required("The protocol.")
    host_id: Id | Literal[False] | None = default(
        None, "Reading: our id as a host, never the SCADA's; `false` to announce no state. Default: the client id."
    )
    group: Id | None = default(None, "Publishing: the group of our edge node.")
    edge_node: Id = default("tagcast", "Publishing: the id of our edge node, unique in its group.")
    primary_host: Id | None = default(None, "Publishing: send only while the host with this id is online.")

    @model_validator(mode="after")
    def _own_host_id(self) -> Self:
        if self.host_id and self.host_id == self.primary_host:
            raise ValueError("host_id must differ from primary_host, or stopping tagcast would mark that host offline")
        return self


TABLE = SparkplugConnection
