"""Opens sessions: picks the endpoint, checks the server's certificate, and logs in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.uaerrors import UaError, UaStatusCodeError
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from tagcast.adapters.opcua.certificates import OwnCertificate, load_certificate, save_offered, thumbprint
from tagcast.adapters.opcua.explain import Fault, explain
from tagcast.adapters.opcua.notes import NamespaceNotes
from tagcast.adapters.opcua.session import Session
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.errors import UserError
from tagcast.times import SECOND

_POLICIES: dict[str, type[security_policies.SecurityPolicy]] = {  # strongest first
    "Aes256Sha256RsaPss": security_policies.SecurityPolicyAes256Sha256RsaPss,
    "Aes128Sha256RsaOaep": security_policies.SecurityPolicyAes128Sha256RsaOaep,
    "Basic256Sha256": security_policies.SecurityPolicyBasic256Sha256,
    "none": security_policies.SecurityPolicyNone,
}
_GOODBYE = 2.0  # seconds that a server gets to close the session in good order
_LOGIN_REFUSED = ("BadUserAccessDenied", "BadIdentityTokenRejected", "BadIdentityTokenInvalid")


class Dialer:
    """Opens sessions to one server. It reads secrets and certificates at once, so that a mistake shows early."""

    def __init__(self, config: OpcUaConnection, state_dir: Path) -> None:
        self._config = config
        self._state_dir = state_dir
        self._password = config.password.reveal() if config.password else None
        self._trusted = load_certificate(config.server_certificate) if config.server_certificate else None
        self.namespaces = NamespaceNotes(state_dir, config.url)
        self.identity: OwnCertificate | None = None
        if config.certificate and config.private_key:
            self.identity = OwnCertificate.load(config.certificate, config.private_key)
        elif config.security != "none":
            self.identity = OwnCertificate.kept_in(state_dir, "client")

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        timeout = self._config.timeout / SECOND
        client = Client(self._config.url, timeout, watchdog_intervall=timeout)
        client.name = client.description = "tagcast"
        client.product_uri = "urn:tagcast"
        client.application_uri = self.identity.uri if self.identity else "urn:tagcast:client"
        # A PLC has few sessions, and should not keep a dead one for asyncua's default of an hour.
        client.session_timeout = max(30 * SECOND, 4 * self._config.timeout)
        session = Session(client, timeout, self.namespaces)
        try:
            await self._log_in(client)
            await session.start()
            yield session
        finally:
            # In a task of its own, because asyncua's disconnect swallows a cancellation.
            leaving = asyncio.create_task(client.disconnect())
            try:
                await asyncio.wait([leaving], timeout=_GOODBYE)
            finally:
                client.disconnect_socket()

    @asynccontextmanager
    async def visit(self) -> AsyncIterator[Session]:
        """A session for one command, where a failure ends the command."""
        try:
            async with self.session() as session:
                yield session
        except (OSError, UaError, AssertionError) as error:
            raise UserError(explain(error, self._config.url)) from None

    async def _log_in(self, client: Client) -> None:
        config = self._config
        name, endpoint = self._choose(await client.connect_and_get_server_endpoints())
        if self.identity:
            trusted = self._confirm(endpoint.ServerCertificate)
            await client.set_security(
                _POLICIES[name],
                self.identity.certificate,
                self.identity.key,
                server_certificate=trusted,
                certificate_chain=self.identity.chain,
            )
        logins = {token.TokenType for token in endpoint.UserIdentityTokens or []}
        if config.username:
            client.set_user(config.username)
            client.set_password(self._password or "")
        elif logins and ua.UserTokenType.Anonymous not in logins:
            raise Fault(f"{config.url} admits no anonymous user; set username and password")
        try:
            await client.connect()
        except Exception as error:  # asyncua fails an assertion when a channel is refused
            code = ua.StatusCode(error.code).name if isinstance(error, UaStatusCodeError) else ""
            if code in _LOGIN_REFUSED and config.username:
                raise Fault(
                    f"{config.url} refused the user {config.username!r}; check username and password ({code})"
                ) from None
            # Servers turn an unknown certificate away in many ways, some by silence.
            if self.identity and not code.startswith("BadTooMany"):
                raise Fault(
                    f"{config.url} did not accept tagcast ({code or 'no reason'}). On the server, trust tagcast's "
                    f"certificate {self.identity.path} (thumbprint {self.identity.thumbprint}), and check its clock"
                ) from None
            raise

    def _choose(self, endpoints: list[ua.EndpointDescription]) -> tuple[str, ua.EndpointDescription]:
        offered = {
            name: endpoint
            for name, policy in _POLICIES.items()
            for endpoint in endpoints
            if endpoint.SecurityPolicyUri == policy.URI
            and (name == "none" or endpoint.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt)
        }
        wanted = self._config.security
        for name, endpoint in offered.items():
            if name == wanted or (wanted == "encrypt" and name != "none"):
                return name, endpoint
        choices = " or ".join(f'"{name}"' for name in offered)
        instead = f"set security = {choices} in plant.toml" if offered else "turn on Basic256Sha256 with encryption"
        raise Fault(f'{self._config.url} does not offer security = "{wanted}"; turn that on there, or {instead}')

    def _confirm(self, shown: bytes | None) -> bytes:
        """The trusted certificate, if that is the one that the server shows."""
        offered = uacrypto.x509_from_der(shown)  # type: ignore[no-untyped-call]
        if offered is None:
            raise Fault(f"{self._config.url} shows no certificate; give the server one")
        if self._trusted is not None and offered == self._trusted:
            return self._trusted.public_bytes(Encoding.DER)
        saved = save_offered(offered, self._state_dir).resolve()
        cause = f"is not the one in {self._config.server_certificate}" if self._trusted else "is not trusted yet"
        raise Fault(
            f"the certificate of {self._config.url} {cause}. It has thumbprint {thumbprint(offered)} "
            f"(SHA-256 {offered.fingerprint(SHA256()).hex().upper()}) and was saved. If the server itself shows "
            f'the same thumbprint, trust it with server_certificate = "{saved.as_posix()}"'
        )
