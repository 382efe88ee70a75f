"""Who we are to a broker, and what to tell an engineer when it will not have us."""

import hashlib
import secrets
import socket
import ssl
from urllib.parse import quote

from tagcast.adapters.base import Wiring
from tagcast.adapters.mqtt.readahead import ReadAheadClient
from tagcast.config.kinds.mqtt import Broker, split_url
from tagcast.errors import UserError
from tagcast.times import SECOND

CONNECT_SECONDS = 8.0


def for_instance(name: str, wiring: Wiring, joint: str = "-") -> str:
    """A name on the broker that no other process running this config uses."""
    return name + joint + quote(wiring.instance, safe="") if wiring.instance else name


def client_id(config: Broker, wiring: Wiring) -> str:
    """The same after a restart, so that the broker can hand over what it kept for us."""
    passing = secrets.token_hex(3) if wiring.checking else ""
    if config.client_id:
        return for_instance(config.client_id, wiring) + passing
    where = (socket.gethostname(), str(wiring.state_dir.resolve()), wiring.name, wiring.instance, passing)
    return "tagcast" + hashlib.sha256(ascii(where).encode()).hexdigest()[:12]  # brokers may refuse over 23 characters


class Login:
    """Reads the secrets and certificates once, so that a missing one is an error at start-up."""

    def __init__(self, config: Broker) -> None:
        self.config = config
        self.host, self.port, secure = split_url(config.url)
        self.keepalive = config.keepalive // SECOND
        self._password = config.password.reveal() if config.password else None
        self._tls = _tls_context(config) if secure else None

    def new_client(self, name: str, keep_session: bool, most_ahead: int) -> ReadAheadClient:
        client = ReadAheadClient(name, keep_session, most_ahead)
        client.connect_timeout = CONNECT_SECONDS
        client.suppress_exceptions = True
        if self.config.username:
            client.username_pw_set(self.config.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        return client

    def explain_error(self, error: OSError) -> str:
        url = self.config.url
        match error:
            case ssl.SSLCertVerificationError():
                return (
                    f"the certificate of {url} is not trusted ({error.verify_message.rstrip('.')}); set ca_file to the "
                    "authority that signed it, and use a host name that the certificate lists"
                )
            case socket.gaierror():
                return f"the host name {self.host} is not known; check the url"
            case ConnectionRefusedError():
                return f"{url} refused the connection; check that the broker is running and listens on this port"
            case ssl.SSLError() | ConnectionError():
                return self.explain_hang_up()
        return f"{url} cannot be reached ({error.strerror or 'no answer'}); check the url, the network and the firewall"

    def explain_hang_up(self) -> str:
        if not self._tls:
            advice = "if this port uses TLS, begin the url with mqtts://"
        elif self.config.certificate:
            advice = "check that this port uses TLS, and that the broker trusts our client certificate"
        else:
            advice = "check that this port uses TLS; if it asks for a client certificate, set certificate"
        return f"{self.config.url} did not accept the connection; {advice}"

    def explain_refusal(self, reason: str) -> str:
        if reason == "Client identifier not valid":
            advice = "set client_id to a name that the broker allows"
        elif reason not in ("Not authorized", "Bad user name or password"):
            advice = "see the broker's log"
        elif self.config.username:
            advice = f"check the password and the rights of user {self.config.username}"
        else:
            advice = "set username and password"
        return f"{self.config.url} refused the login ({reason.lower()}); {advice}"


def _tls_context(config: Broker) -> ssl.SSLContext:
    for path in (config.ca_file, config.certificate, config.private_key):
        if path and not path.is_file():
            raise UserError(f"the certificate or key file {path} does not exist")
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError:
        raise UserError(f"cannot read ca_file {config.ca_file} as a PEM certificate") from None
    if config.certificate:
        # Given no password at all, OpenSSL would stop to ask for one on the terminal.
        password = config.private_key_password.reveal() if config.private_key_password else ""
        try:
            context.load_cert_chain(config.certificate, config.private_key, password)
        except (OSError, ValueError):
            raise UserError(
                f"cannot use the certificate {config.certificate}; check that it and private_key are PEM files that "
                "belong together, and set private_key_password if the key has one"
            ) from None
    return context
