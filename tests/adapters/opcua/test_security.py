import os
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from pydantic import ValidationError

from tagcast.adapters.opcua import browse
from tagcast.adapters.opcua.certificates import OwnCertificate, load_certificate, thumbprint
from tagcast.config.kinds.opcua import check_node
from tagcast.config.server import OwnServer
from tagcast.errors import UserError
from tests.support.authority import Issued
from tests.support.opcua import Plc, Watched, connection, in_loop, until

PASSWORD = "c0rrect horse"
LOGIN = {"security": "encrypt", "username": "engineer", "password": {"env": "PLC_PASSWORD"}}
UNUSED = "opc.tcp://127.0.0.1:4840"  # never connected to


@pytest.fixture(scope="module")
def guarded(plc_folder):
    with Plc(plc_folder, password=PASSWORD) as plc:
        plc.add("secret", value=3)
        yield plc


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("PLC_PASSWORD", PASSWORD)


def trusted(plc, state_dir, **settings):
    """Settings under which each side trusts the other."""
    plc.trust(file=str(OwnCertificate.kept_in(state_dir, "client").path))
    return LOGIN | {"server_certificate": plc.certificate()} | settings


async def refusal(plc, state_dir, **settings):
    async with Watched(connection(plc.url, **settings), state_dir, ["secret"]) as client:
        await until(lambda: client.health.has_tried)
        assert not client.health.up
        assert not client.samples
        return client.health.detail


@in_loop
async def test_following_the_messages_leads_to_an_encrypted_link(guarded, tmp_path, caplog):
    caplog.set_level("DEBUG")
    first = await refusal(guarded, tmp_path, **LOGIN)
    assert thumbprint(load_certificate(Path(guarded.certificate()))) in first
    settings = LOGIN | {"server_certificate": re.search(r'server_certificate = "(.+)"', first)[1]}
    second = await refusal(guarded, tmp_path, **settings)
    guarded.trust(file=re.search(r"trust tagcast's certificate (.+) \(thumb", second)[1])
    async with Watched(connection(guarded.url, **settings), tmp_path, ["secret"]) as client:
        await client.sees("secret", 3)
    assert PASSWORD not in first + second + caplog.text


@pytest.mark.parametrize("policy", ["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"])
@in_loop
async def test_each_policy_works(guarded, tmp_path, policy):
    config = connection(guarded.url, **trusted(guarded, tmp_path, security=policy))
    assert [found.value for found in await browse(guarded.url, config, tmp_path, 10)] == ["3"]


@pytest.mark.parametrize("encoding", [Encoding.PEM, Encoding.DER])
@in_loop
async def test_a_certificate_from_a_site_authority_goes_with_its_chain(guarded, tmp_path, encoding):
    root = Issued("root", authority=True)
    middle = Issued("middle", root, authority=True)
    leaf = Issued("tagcast", middle)
    chain = b"".join(each.certificate.public_bytes(encoding) for each in (leaf, middle, root))
    (tmp_path / "chain").write_bytes(chain)
    (tmp_path / "key").write_bytes(leaf.key.private_bytes(encoding, PrivateFormat.PKCS8, NoEncryption()))
    for command, content in (  # the server is never given the authority in the middle
        ("issuer", root.certificate.public_bytes(Encoding.DER)),
        ("revocations", root.revocations()),
        ("revocations", middle.revocations()),
        ("trust", leaf.certificate.public_bytes(Encoding.DER)),
    ):
        (tmp_path / command).write_bytes(content)
        getattr(guarded, command)(file=str(tmp_path / command))
    alone = trusted(guarded, tmp_path, certificate=tmp_path / "trust", private_key=tmp_path / "key")
    assert "did not accept tagcast" in await refusal(guarded, tmp_path, **alone)
    guarded.trust(file=str(tmp_path / "trust"))  # the refusal has moved it to the rejected ones
    settings = trusted(guarded, tmp_path, certificate=tmp_path / "chain", private_key=tmp_path / "key")
    assert [found.value for found in await browse(guarded.url, connection(guarded.url, **settings), tmp_path, 10)] == [
        "3"
    ]


@in_loop
async def test_a_wrong_certificate_is_named_and_never_replaced(guarded, tmp_path):
    other = OwnCertificate.kept_in(tmp_path / "other", "server")
    detail = await refusal(guarded, tmp_path, **trusted(guarded, tmp_path, server_certificate=other.path))
    assert f"is not the one in {other.path}" in detail
    assert other.path.read_bytes() == other.certificate


@in_loop
async def test_each_refused_login_says_what_to_do(guarded, tmp_path, monkeypatch):
    assert 'set security = "Aes256Sha256RsaPss"' in await refusal(guarded, tmp_path)
    anonymous = trusted(guarded, tmp_path, username=None, password=None)
    assert "set username and password" in await refusal(guarded, tmp_path, **anonymous)
    monkeypatch.setenv("PLC_PASSWORD", "mistyped")
    detail = await refusal(guarded, tmp_path, **trusted(guarded, tmp_path))
    assert "check username and password" in detail
    assert "mistyped" not in detail


def test_the_generated_certificate_is_kept_and_its_key_private(tmp_path):
    assert OwnCertificate.kept_in(tmp_path, "client") == OwnCertificate.kept_in(tmp_path, "client")
    if os.name == "posix":
        assert (tmp_path / "opcua" / "client-key.pem").stat().st_mode & 0o077 == 0


def test_missing_secrets_and_unfit_files_are_named_before_connecting(tmp_path):
    certificate = OwnCertificate.kept_in(tmp_path, "client").path
    OwnCertificate.kept_in(tmp_path, "server")
    other_key = tmp_path / "opcua" / "server-key.pem"
    for cause, settings in {
        "TAGCAST_UNSET": {"password": {"env": "TAGCAST_UNSET"}},
        "cannot read .*absent.der": {"server_certificate": tmp_path / "absent.der"},
        "is not a certificate": {"server_certificate": other_key},
        "is not the key of": {"certificate": certificate, "private_key": other_key},
    }.items():
        with pytest.raises(UserError, match=cause):
            Watched(connection(UNUSED, **LOGIN | settings), tmp_path)


@pytest.mark.parametrize(
    ("url", "settings", "cause"),
    [
        ("opc.tcp://me:hunter2@127.0.0.1:4840", {}, "does not belong in the URL"),
        ("http://127.0.0.1", {}, "expected a URL"),
        ("opc.tcp://127.0.0.1:99999", {}, "expected a URL"),
        (UNUSED, LOGIN | {"password": "hunter2"}, "a secret does not belong"),
        (UNUSED, LOGIN | {"security": "none"}, "allow_plain_password"),
        (UNUSED, {"server_certificate": "plc.der"}, "certificates are not used"),
    ],
)
def test_unsafe_settings_are_refused_without_repeating_a_password(url, settings, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        connection(url, **settings)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("text", ["", "Kiln.Temp", "ns=2;s=", "ns=2;i=x", "ns=70000;i=1", "i=4294967296", "g=1", "b=!"])
def test_a_malformed_node_id_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        check_node(text)


def test_the_own_server_leaves_loopback_only_with_its_security_stated():
    assert OwnServer().url == "opc.tcp://127.0.0.1:4841"
    with pytest.raises(ValidationError, match="state security"):
        OwnServer(url="opc.tcp://0.0.0.0:4841")
