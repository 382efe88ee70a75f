"""Who we are to a broker, and what to tell an engineer when it will not have us."""

import hashlib
import secrets
import socket
import ssl
from dataclasses import replace
from urllib.parse import quote

from paho.mqtt.reasoncodes import ReasonCode

from tagcast.adapters.base import Wiring
from tagcast.adapters.mqtt.tls import explain_distrust, tls_context
from tagcast.config.kinds.mqtt import Broker, split_url
from tagcast.times import SECOND

# paho gives a refusal the code that it has in MQTT 5.
_BAD_CLIENT_ID, _BAD_PASSWORD, _NOT_AUTHORIZED = 0x85, 0x86, 0x87


class LoginRefused(ConnectionError):
    """The broker was reached, and turned the request to connect down. With no `code`, it just hung up."""

    def __init__(self, code: ReasonCode | None) -> None:
        super().__init__(code)
        self.code = code


def for_instance(name: str, wiring: Wiring, joint: str = "-") -> str:
    """A name on the broker that no other process running this config uses."""
    return name + joint + quote(wiring.instance, safe="") if wiring.instance else name


def as_service(wiring: Wiring) -> Wiring:
    """The wiring that `run` would have. `check` takes its topics from it, to try the rights that `run` needs."""
    return replace(wiring, instance="", checking=False) if wiring.checking else wiring


def client_id(config: Broker, wiring: Wiring) -> str:
    """The same after a restart, so that the broker can hand over what it kept for us. Each `check` has its own."""
    passing = secrets.token_hex(3) if wiring.checking else ""
    if config.client_id:
        return for_instance(config.client_id, wiring) + passing
    where = (socket.gethostname(), str(wiring.state_dir.resolve()), wiring.name, wiring.instance, passing)
    if wiring.tenancy.store_id:  # a standby takes the id over, with the session
        where = (wiring.tenancy.store_id, "", wiring.name, wiring.instance, passing)
    return "tagcast" + hashlib.sha256(ascii(where).encode()).hexdigest()[:12]  # brokers may refuse over 23 characters


class BrokerLogin:
    """A broker's address and our credentials. They are read once, so that a missing one is an error at start-up."""

    def __init__(self, config: Broker) -> None:
        self.config = config
        self.host, self.port, secure = split_url(config.url)
        self.keepalive = config.keepalive // SECOND
        self.password = config.password.reveal() if config.password else None
        self.tls = tls_context(config) if secure else None

    def explain(self, error: OSError) -> str:
        """Why connecting failed, and what to do."""
        url = self.config.url
        match error:
            case ssl.SSLCertVerificationError():
                return explain_distrust(self.config, error)
            case socket.gaierror():
                return f"the host name {self.host} is not known; check the url"
            case ConnectionRefusedError():
                return f"{url} refused the connection; check that the broker is running and listens on this port"
            case LoginRefused(code=ReasonCode() as code):
                return f"{url} refused the login ({str(code).lower()}); {self._after_refusal(code)}"
            case ssl.SSLError() | ConnectionError():
                return f"{url} did not accept the connection; {self._after_hang_up()}"
        return f"{url} cannot be reached ({error.strerror or 'no answer'}); check the url, the network and the firewall"

    def _after_hang_up(self) -> str:
        if not self.tls:
            return "if this port uses TLS, begin the url with mqtts://"
        if self.config.certificate:
            return "check that this port uses TLS, and that the broker trusts our client certificate"
        return "check that this port uses TLS; if it asks for a client certificate, set certificate"

    def _after_refusal(self, code: ReasonCode) -> str:
        if code.value == _BAD_CLIENT_ID:
            return "set client_id to a name that the broker allows"
        if code.value not in (_BAD_PASSWORD, _NOT_AUTHORIZED):
            return "see the broker's log"
        if self.config.username:
            return f"check the password and the rights of user {self.config.username}"
        return "set username and password"
