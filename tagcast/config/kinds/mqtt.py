"""Plain MQTT connections, and what Sparkplug B shares with them."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from tagcast.config.base import FilePath, Period, Secret, default, required
from tagcast.config.connection import AddressKeys, Capability, ConnectionConfig, DraftHints
from tagcast.times import HOUR, SECOND

Shape = Literal["value", "flat", "thingsboard", "kepware", "umh", "telegraf", "opcua"]
TimeUnit = Literal["s", "ms", "us", "ns"]

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_LONGEST_NAME = 1024
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")  # brokers hang up on these


def split_url(url: str) -> tuple[str, int, bool]:
    """The host, the port and whether to use TLS. Errors never quote the URL, which might hold a password.

    >>> split_url("mqtts://broker.plant")
    ('broker.plant', 8883, True)
    """
    if "@" in url:
        raise ValueError("a user name or password does not belong in the URL; use the keys username and password")
    expected = "expected mqtt://host:port or mqtts://host:port, with nothing after the port"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        raise ValueError(expected) from None
    if parts.scheme not in _PORTS or not host or port == 0 or parts.path.strip("/") or re.search(r"[\s?#]", url):
        raise ValueError(expected)
    return host, port or _PORTS[parts.scheme], parts.scheme == "mqtts"


def _check_url(url: str) -> str:
    split_url(url)
    return url


def _check_text(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or _UNSENDABLE.search(text):
        raise ValueError(f"expected 1 to {_LONGEST_NAME} characters, none of them a control character")
    return text


def check_topic(topic: str) -> str:
    if "+" in topic or "#" in topic:
        raise ValueError(f"expected one topic, without the wildcards + and #, got {topic!r}")
    return _check_text(topic)


def _check_id(name: str) -> str:
    if set(name) & set("/+#"):
        raise ValueError(f"expected a name without /, + or #, got {name!r}")
    return _check_text(name)


def check_device(device: str) -> str:
    parts = device.split("/")
    if len(parts) not in (2, 3) or not all(parts):
        raise ValueError(f"expected group/node or group/node/device, got {device!r}")
    return check_topic(device)


def _check_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'expected a time zone such as "UTC" or "Europe/Berlin", got {zone!r}') from None
    return zone


def _check_keepalive(millis: int) -> int:
    if not SECOND <= millis <= HOUR:
        raise ValueError("expected a duration from 1s to 1h")
    return millis


Id = Annotated[str, AfterValidator(_check_id)]


class Broker(ConnectionConfig):
    """How to reach a broker and log in."""

    kind: str = "mqtt"
    url: Annotated[str, AfterValidator(_check_url)] = required(
        "The broker, as `mqtt://host:port`, or `mqtts://host:port` for TLS."
    )
    username: Annotated[str, AfterValidator(_check_text)] | None = default(None, "The user to log in as.")
    password: Secret | None = default(None, "Where that user's password is kept.")
    ca_file: FilePath | None = default(None, "TLS: the authority to trust, as PEM. Default: the system's authorities.")
    certificate: FilePath | None = default(None, "TLS: our client certificate, as PEM, if the broker asks for one.")
    private_key: FilePath | None = default(None, "TLS: its key, as PEM, unless it is in the same file.")
    private_key_password: Secret | None = default(None, "TLS: where the key's password is kept, if it has one.")
    strict_certificates: bool = default(
        True, "TLS: `false` accepts certificates whose form Python 3.13 and later refuse. They are still verified."
    )
    client_id: Id | None = default(None, "Our name on the broker. Default: one unique to this machine and state_dir.")
    keepalive: Annotated[Period, AfterValidator(_check_keepalive)] = default(
        "10s", "A silent link is tested after this long, and counts as lost after twice as long."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key, needed in (
            ("password", "username"),
            ("private_key", "certificate"),
            ("private_key_password", "certificate"),
        ):
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed} beside it")
        if (self.ca_file or self.certificate) and not split_url(self.url)[2]:
            raise ValueError("certificates are given, but the url does not use TLS; begin it with mqtts://")
        return self

    @property
    def location(self) -> str:
        return self.url


class MqttConnection(Broker):
    """A `[connections.NAME]` table with `kind = "mqtt"`."""

    capabilities = Capability.BROWSE
    tag_keys = AddressKeys(("topic",), ("field", "path", "time_path"))
    output_keys = AddressKeys(("topic",))
    url_schemes = tuple(_PORTS)
    hints = DraftHints("broker", "mqtt://192.168.0.11:1883", output={"topic": "tagcast/forecast"})

    kind: Literal["mqtt"] = required("The protocol.")
    payload: Shape = default("value", "The shape of incoming messages.")
    time_key: str = default("time", "The key of the time stamp in `value` and `flat` messages.")
    time_unit: TimeUnit | None = default(None, "The unit of numeric stamps. Default: `s` for Telegraf, otherwise `ms`.")
    timezone: Annotated[str, AfterValidator(_check_zone)] | None = default(
        None, "The zone of text stamps that name none, such as `Europe/Berlin`. Default: such stamps are refused."
    )
    status_topic: Annotated[str, AfterValidator(check_topic)] | Literal[False] | None = default(
        None, "Receives the heartbeat and the last will; `false` for none. Default: `tagcast/status/CLIENT_ID`."
    )

    @property
    def own_outputs(self) -> dict[str, str]:
        return {"status_topic": self.status_topic} if self.status_topic else {}


TABLE = MqttConnection
