"""OPC UA connections, and the text form of a node id."""

import re
from base64 import b64decode
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, Field, model_validator

from tagcast.config.base import Duration, FilePath, Period, Secret, default, required
from tagcast.config.connection import AddressKeys, Capability, ConnectionConfig, DraftHints

_NODE = re.compile(r"(?:nsu=(?P<uri>[^;]+);|ns=(?P<index>[0-9]{1,5});)?(?P<kind>[isgb])=(?P<name>.{1,4096})")
_NODE_FORMS = 'expected a node id such as "nsu=urn:plant;s=Kiln.Temp" or "ns=2;i=1001" (`tagcast browse` lists them)'


class NodeAddress(NamedTuple):
    """The parts of a node id as the config spells it."""

    namespace: str | int  # a URI, or an index
    identifier: int | str | UUID | bytes


def parse_node(node: str) -> NodeAddress:
    """The parts of a node id in the standard's text form.

    >>> parse_node("nsu=urn:plant;s=Kiln.Temp")
    NodeAddress(namespace='urn:plant', identifier='Kiln.Temp')
    """
    found = _NODE.fullmatch(node)
    if not found or int(found["index"] or 0) >= 2**16:
        raise ValueError(f"{_NODE_FORMS}, got {node!r}")
    namespace = re.sub("%3[Bb]", ";", found["uri"]).replace("%25", "%") if found["uri"] else int(found["index"] or 0)
    name = found["name"]
    try:
        match found["kind"]:
            case "s":
                return NodeAddress(namespace, name)
            case "g":
                return NodeAddress(namespace, UUID(name))
            case "b":
                return NodeAddress(namespace, b64decode(name, validate=True))
        if 0 <= int(name) < 2**32:
            return NodeAddress(namespace, int(name))
    except ValueError:
        pass
    raise ValueError(f"expected a whole number after i=, a GUID after g=, or base64 after b=, got {node!r}")


def check_node(node: str) -> str:
    parse_node(node)
    return node


def check_url(url: str) -> str:
    """The URL, with the standard port if it names none. No message repeats it, as it might hold a password.

    >>> check_url("opc.tcp://plc1")
    'opc.tcp://plc1:4840'
    """
    if "@" in url:
        raise ValueError("a user name or password does not belong in the URL; use the keys username and password")
    try:
        parts = urlsplit(url)
        if parts.scheme == "opc.tcp" and parts.hostname and parts.port != 0 and not re.search(r"[\s?#]", url):
            return url if parts.port else parts._replace(netloc=f"{parts.netloc.rstrip(':')}:4840").geturl()
    except ValueError:
        pass
    raise ValueError('expected a URL such as "opc.tcp://192.168.0.10:4840"')


Url = Annotated[str, AfterValidator(check_url)]


class OpcUaConnection(ConnectionConfig):
    """A `[connections.NAME]` table with `kind = "opcua"`."""

    capabilities = Capability.VOUCHES_FOR_SILENCE | Capability.HISTORY | Capability.WRITE | Capability.BROWSE
    tag_keys = AddressKeys(("node",))
    output_keys = AddressKeys(
        ("node",),
        ("status_node", "lower_node", "upper_node", "off_spec_node", "sample_due_node", "horizon", "fail_value"),
    )
    url_schemes = ("opc.tcp",)
    hints = DraftHints(
        "plc",
        "opc.tcp://192.168.0.10:4840",
        keys={"security": "encrypt"},
        anonymous={"security": "none"},
        caution='"none" lets others on the network read and alter the traffic; use "encrypt" if the server can.',
        output={"node": "nsu=urn:plant;s=Forecast", "status_node": "nsu=urn:plant;s=Forecast.Status"},
    )

    kind: Literal["opcua"] = required("The protocol.")
    url: Url = required("The server, as `opc.tcp://host:port`.")
    security: Literal["none", "encrypt", "Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = required(
        "Must be stated. All but `none` sign and encrypt; `encrypt` takes the strongest policy that the server offers."
    )
    server_certificate: FilePath | None = default(
        None, "The one server certificate to trust (DER or PEM). `tagcast check` fetches it for you to confirm."
    )
    certificate: FilePath | None = default(
        None, "tagcast's own certificate, followed by its issuers' if it has any. Default: one made under `state_dir`."
    )
    private_key: FilePath | None = default(None, "The key of `certificate` (DER or PEM, without a passphrase).")
    username: str | None = default(None, "The user to log in as. Default: anonymous.")
    password: Secret | None = default(None, 'That user\'s password, as `{ env = "NAME" }` or `{ file = "path" }`.')
    allow_plain_password: bool = default(
        False, 'Allows a password with `security = "none"`, where others on the network may read it.'
    )
    timeout: Period = default("5s", "How long the server may take to answer before the link counts as lost.")
    sampling: Duration = default("250ms", "How often the server is asked to look at each input; `0s` for its fastest.")
    queue_size: Annotated[int, Field(ge=1, le=100_000)] = default(
        100, "How many values of one input the server keeps between two deliveries."
    )
    heartbeat: Annotated[str, AfterValidator(check_node)] | None = default(
        None, "A node that receives a rising count while tagcast is alive."
    )
    heartbeat_every: Period = default("1s", "How often the heartbeat is written.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.security == "none" and (self.certificate or self.server_certificate):
            raise ValueError('certificates are not used with security = "none"; set security = "encrypt"')
        if self.security == "none" and self.password and not self.allow_plain_password:
            raise ValueError(
                'with security = "none" others on the network may read the password; '
                'set security = "encrypt", or accept that with allow_plain_password = true'
            )
        return self

    @property
    def location(self) -> str:
        return self.url

    @property
    def own_outputs(self) -> dict[str, str]:
        return {"heartbeat": self.heartbeat} if self.heartbeat else {}


TABLE = OpcUaConnection
