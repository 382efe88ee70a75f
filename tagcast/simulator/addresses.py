"""Where a served plant's tags and outputs are found, on either protocol."""

import re
import socket
from dataclasses import dataclass
from urllib.parse import quote

from tagcast.errors import UserError

NAMESPACE = "urn:tagcast:simulator"
OPCUA_URL = "opc.tcp://127.0.0.1:4840"
MQTT_URL = "mqtt://127.0.0.1:1883"
HEARTBEAT, ENABLE = "Tagcast.Heartbeat", "Tagcast.Enable"

_RESERVED = re.compile(r"[%;=+#/\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]")


@dataclass(frozen=True)
class Endpoints:
    """The URLs that a client connects to."""

    opcua: str | None = None
    mqtt: str | None = None


def _escape(name: str) -> str:
    return _RESERVED.sub(lambda found: quote(found[0], safe=""), name)


def tag_id(tag: str) -> str:
    return f"Plant.{_escape(tag)}"


def advice_parts(tag: str) -> dict[str, str]:
    """The outputs for a further setpoint of a sensor's advice, by their keys in plant.toml."""
    return {"node": f"{tag}.Advice", "status_node": f"{tag}.AdviceStatus"}


def output_id(sensor: str, part: str) -> str:
    return f"Tagcast.{_escape(sensor)}.{part}"


def node(identifier: str) -> str:
    """As plant.toml names a node.

    >>> node(tag_id("lime_pct"))
    'nsu=urn:tagcast:simulator;s=Plant.lime_pct'
    """
    return f"nsu={NAMESPACE};s={identifier}"


def topic(*levels: str) -> str:
    """All topics lie under `sim/`, so that on a shared broker none is taken for a real plant's.

    >>> topic("sinter", "CaO/SiO2")
    'sim/sinter/CaO%2FSiO2'
    """
    return "/".join(["sim", *map(_escape, levels)])


def join_url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def free_port(host: str, port: int) -> int:
    """The port if it can be listened on, or any such port for 0. The servers' own errors name no cause."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return int(probe.getsockname()[1])
    except (OSError, UnicodeError) as error:
        raise cannot_listen(host, port, error) from error


def cannot_listen(host: str, port: int, error: BaseException) -> UserError:
    cause = str(getattr(error, "strerror", None) or error).split(" (while")[0]
    return UserError(f"cannot listen on port {port} of {host}: {cause}; choose another port or address")
