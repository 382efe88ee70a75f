"""tagcast's own certificate, and the certificates of its peers."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self, TypeVar

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tagcast.errors import UserError

T = TypeVar("T")
_MOST_OFFERS = 100  # a peer that shows a new certificate at each attempt must not fill the disk


def _load(path: Path, what: str, from_pem: Callable[[bytes], T], from_der: Callable[[bytes], T]) -> T:
    try:
        content = path.read_bytes()
        return from_pem(content) if b"-----BEGIN" in content else from_der(content)
    except OSError as error:
        raise UserError(f"cannot read {path}, which should hold {what}: {error.strerror}") from None
    except (ValueError, TypeError):
        raise UserError(f"{path} is not {what} in DER or PEM form") from None


def load_certificate(path: Path) -> x509.Certificate:
    """The first in the file, if that holds a chain."""
    return _load_chain(path)[0]


def _load_chain(path: Path) -> list[x509.Certificate]:
    chain = _load(path, "a certificate", x509.load_pem_x509_certificates, _der_certificates)
    if chain:
        return chain
    raise UserError(f"{path} is empty, and should hold a certificate")


def _der_certificates(content: bytes) -> list[x509.Certificate]:
    """OPC UA writes a chain as one certificate after the other. Each begins with its own length."""
    certificates = []
    while content:
        digits = content[1] & 0x7F if len(content) > 1 else 0
        size = 2 + digits + int.from_bytes(content[2 : 2 + digits])
        certificates.append(x509.load_der_x509_certificate(content[:size]))
        content = content[size:]
    return certificates


def thumbprint(certificate: x509.Certificate) -> str:
    """SHA-1, as OPC UA tools show it. It only names a certificate: trust compares the whole of it."""
    return certificate.fingerprint(hashes.SHA1()).hex().upper()


def save_offered(certificate: x509.Certificate, state_dir: Path) -> Path:
    """Each gets a file of its own, never replaced, so that a user can trust that very file."""
    folder = state_dir / "opcua" / "offered"
    path = folder / f"{thumbprint(certificate)}.der"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            if len(list(folder.iterdir())) >= _MOST_OFFERS:
                raise UserError(f"the server's certificate is not trusted, and {folder} is full; delete those unused")
            path.write_bytes(certificate.public_bytes(Encoding.DER))
    except OSError as error:
        raise UserError(f"the server's certificate is not trusted, and cannot be saved: {error}") from None
    return path


@dataclass(frozen=True)
class OwnCertificate:
    """A certificate with its key and the certificates of its issuers, all in DER."""

    path: Path
    uri: str
    thumbprint: str
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)
    chain: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def load(cls, path: Path, key_path: Path) -> Self:
        issuers = _load_chain(path)
        key = _load(
            key_path,
            "a private key without a passphrase",
            lambda content: serialization.load_pem_private_key(content, None),
            lambda content: serialization.load_der_private_key(content, None),
        )
        certificate = next((each for each in issuers if each.public_key() == key.public_key()), None)
        if certificate is None:
            raise UserError(f"{key_path} is not the key of {path}")
        chain = tuple(each.public_bytes(Encoding.DER) for each in issuers if each != certificate)
        uris = [
            uri
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
        ]
        if not uris:
            raise UserError(f"{path} is no OPC UA certificate: it lacks an application URI as subject alternative name")
        secret = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        return cls(path, uris[0], thumbprint(certificate), certificate.public_bytes(Encoding.DER), secret, chain)

    @classmethod
    def kept_in(cls, state_dir: Path, role: str) -> Self:
        """The identity of tagcast as `client` or `server`, made at first use."""
        path, key_path = state_dir / "opcua" / f"{role}.der", state_dir / "opcua" / f"{role}-key.pem"
        if not path.exists():
            key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                key_path.unlink(missing_ok=True)
                with open(key_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
                draft = path.with_suffix(".new")
                draft.write_bytes(_self_signed(key, role).public_bytes(Encoding.DER))
                draft.replace(path)
            except OSError as error:
                raise UserError(f"cannot save tagcast's certificate in {path.parent}: {error.strerror}") from None
        return cls.load(path, key_path)


def _self_signed(key: rsa.RSAPrivateKey, role: str) -> x509.Certificate:
    host = socket.gethostname().encode("idna").decode()
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"tagcast {role} on {host}"[:64])])
    names = [x509.UniformResourceIdentifier(f"urn:{host}:tagcast:{role}"), x509.DNSName(host)]
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_cert_sign=True,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    now, year = datetime.now(UTC), timedelta(days=365)
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - year)  # asyncua's own start now, which a PLC whose clock is behind refuses
        .not_valid_after(now + 20 * year)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
