"""OPC UA: a client that reads tags and writes outputs, and tagcast's own read-only server."""

import logging

from tagcast.adapters.opcua.client import OpcUaClient
from tagcast.adapters.opcua.explore import FoundVariable, browse, probe_outputs
from tagcast.adapters.opcua.history import read_history
from tagcast.adapters.opcua.server import OwnOpcUaServer, Published

__all__ = ["FoundVariable", "OpcUaClient", "OwnOpcUaServer", "Published", "browse", "probe_outputs", "read_history"]

# asyncua logs tracebacks for ordinary outages, and whole login requests when debugging. `Health` tells the causes.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)
