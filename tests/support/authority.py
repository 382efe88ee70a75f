"""Certificates from a site's own authority."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


class Issued:
    """A key and its certificate, signed by `issuer` or else by itself."""

    def __init__(self, name, issuer=None, authority=False):
        self.key = rsa.generate_private_key(65537, 2048)
        self.name = x509.Name(
            [x509.NameAttribute(NameOID.COMMON_NAME, f"{name} {x509.random_serial_number() % 10**9}")]
        )
        issuer, now, day = issuer or self, datetime.now(UTC), timedelta(days=1)
        extensions = [
            x509.BasicConstraints(ca=authority, path_length=None),
            x509.KeyUsage(True, *[not authority] * 3, False, authority, authority, False, False),
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key()),
        ]
        if not authority:
            extensions += [
                x509.SubjectAlternativeName([x509.UniformResourceIdentifier(f"urn:site:{name}")]),
                x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]),
            ]
        builder = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        self.certificate = builder.sign(issuer.key, SHA256())

    def revocations(self):
        """An empty list, in DER."""
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateRevocationListBuilder(self.name, now - day, now + day)
        return builder.sign(self.key, SHA256()).public_bytes(Encoding.DER)
