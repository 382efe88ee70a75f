"""Settings, passwords and certificates."""

import contextlib
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from tagcast.adapters.base import Outlet
from tagcast.adapters.mqtt import MqttClient
from tagcast.config.kinds.mqtt import MqttConnection, check_topic
from tagcast.config.tags import Output
from tagcast.errors import UserError
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import forecast, running, until, wire


def make(url, wiring=None, **settings):
    return MqttClient(MqttConnection(kind="mqtt", url=url, **settings), wiring or wire()[0])


def outcome(url, **settings):
    """None if the broker lets us in; otherwise what the engineer is told."""
    with running(make(url, **settings), up=False) as client:
        until(lambda: client.health.has_tried)
        return None if client.health.up else client.health.detail


def certify(folder, name, address="127.0.0.1", password=None, authority=None, days=1):
    """A certificate's file and its key's. It is signed by `authority`, another such pair, or else by itself.

    Like those of a quick `openssl req -x509`, none states its key usage.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuer, signer = subject, key
    if authority:
        issuer = x509.load_pem_x509_certificate(authority[0].read_bytes()).subject
        signer = serialization.load_pem_private_key(authority[1].read_bytes(), None)
    dates = now - timedelta(days=2), now + timedelta(days=days)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *dates)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
        .add_extension(x509.BasicConstraints(not authority, None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / f"{name}.pem", folder / f"{name}.key")
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return files


@contextlib.contextmanager
def secure_broker(files, *more):
    with Mosquitto(f"certfile {files[0]}", f"keyfile {files[1]}", *more) as broker:
        yield broker.url.replace("mqtt:", "mqtts:")


def test_passwords(monkeypatch, caplog):
    monkeypatch.setenv("RIGHT", "s3cret")
    monkeypatch.setenv("WRONG", "n0t-it")
    with Mosquitto(users={"kiln": "s3cret"}) as broker:
        assert outcome(broker.url, username="kiln", password={"env": "RIGHT"}) is None
        refusal = outcome(broker.url, username="kiln", password={"env": "WRONG"})
        assert "check the password" in refusal
        assert "n0t-it" not in refusal + caplog.text
        assert "set username and password" in outcome(broker.url)


def test_only_a_trusted_certificate_for_the_right_host_is_accepted(tmp_path):
    right, other = certify(tmp_path, "broker"), certify(tmp_path, "other", "127.0.0.2")
    with secure_broker(right) as url:
        assert outcome(url, ca_file=right[0]) is None
        assert "other.pem holds the authority" in outcome(url, ca_file=other[0])
        assert "set ca_file" in outcome(url)
        assert "begin the url with mqtts://" in outcome(url.replace("mqtts:", "mqtt:"))
    with secure_broker(other) as url:
        assert "mismatch" in outcome(url, ca_file=other[0])


def test_an_expired_certificate_is_not_blamed_on_ca_file(tmp_path):
    files = certify(tmp_path, "broker", days=-1)
    with secure_broker(files) as url:
        assert "have the certificate renewed" in outcome(url, ca_file=files[0])


def test_an_authority_without_key_usage_is_named_where_python_is_strict(tmp_path, monkeypatch):
    def as_in_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    site, other = certify(tmp_path, "site"), certify(tmp_path, "other")
    with secure_broker(certify(tmp_path, "broker", authority=site)) as url:
        refusal = outcome(url, ca_file=site[0])
        assert "key usage" in refusal
        assert "strict_certificates = false" in refusal
        assert "ca_file" not in refusal
        assert outcome(url, ca_file=site[0], strict_certificates=False) is None
        assert "is not trusted" in outcome(url, ca_file=other[0], strict_certificates=False)


def test_tls_to_a_plain_port(broker):
    assert "check that this port uses TLS" in outcome(broker.url.replace("mqtt:", "mqtts:"))


def test_messages_flow_over_tls(tmp_path):
    files, outlet = certify(tmp_path, "broker"), Outlet(Output(to="broker", topic="loop"), "basicity")
    wiring, got = wire({"echo": {"topic": "loop"}}, [outlet], data_clock=True)
    with secure_broker(files) as url, running(make(url, wiring, ca_file=files[0])) as client:
        for n in range(900):
            client.publish(outlet, forecast(n, n))
        until(lambda: len(got) == 900)
    assert [sample.value for sample in got] == list(range(900))


def test_client_certificates(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "lock")
    server, ours, stranger = certify(tmp_path, "s"), certify(tmp_path, "c", password=b"lock"), certify(tmp_path, "x")
    with secure_broker(server, f"cafile {ours[0]}", "require_certificate true") as url:
        login = {"ca_file": server[0], "certificate": ours[0], "private_key": ours[1]}
        assert outcome(url, **login, private_key_password={"env": "KEY"}) is None
        assert "set certificate" in outcome(url, ca_file=server[0])
        refusal = outcome(url, ca_file=server[0], certificate=stranger[0], private_key=stranger[1])
        assert "trusts our client certificate" in refusal
        with pytest.raises(UserError, match="private_key_password"):
            make(url, **login)


def test_what_is_missing_is_an_error_before_anything_opens(tmp_path):
    (junk := tmp_path / "junk.pem").write_text("junk")
    for settings, cause in [
        ({"username": "u", "password": {"file": tmp_path / "absent"}}, "cannot read the secret"),
        ({"ca_file": tmp_path / "absent"}, "does not exist"),
        ({"ca_file": junk}, "as a PEM certificate"),
        ({"wiring": wire({"a": {}})[0]}, "needs a topic"),
    ]:
        with pytest.raises(UserError, match=cause):
            make("mqtts://127.0.0.1", **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "mqtt://me:s3cret@127.0.0.1"}, "does not belong in the URL"),
        ({"url": "mqtt://me:s3cret/x@127.0.0.1"}, "does not belong in the URL"),
        *[
            ({"url": url}, "expected mqtt://")
            for url in (
                "127.0.0.1",
                "http://a",
                "mqtt://",
                "mqtt://a:s3cret",
                "mqtt://a/b",
                "mqtt://a?p=s3cret",
                "mqtt://a..b",
            )
        ],
        ({"username": "me", "password": "s3cret"}, "does not belong in this file"),
        ({"password": {"env": "X"}}, "needs username"),
        ({"ca_file": "ca.pem"}, "does not use TLS"),
        ({"status_topic": "a/#"}, "wildcards"),
        ({"timezone": "Mars/Base"}, "time zone"),
        ({"keepalive": "10ms"}, "from 1s"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(settings, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        MqttConnection(**{"kind": "mqtt", "url": "mqtt://127.0.0.1"} | settings)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("topic", ["", "a/+/b", "a\0", "a\nb", "x" * 2000])
def test_bad_topics(topic):
    with pytest.raises(ValueError, match="expected"):
        check_topic(topic)


def test_client_ids_are_stable_and_apart():
    names = [
        make("mqtt://127.0.0.1", wire(instance=each, checking=each == "check")[0]).name
        for each in ("", "", "a", "b", "check", "check")
    ]
    assert names[0] == names[1]
    assert len(set(names)) == 5
    assert all(name.isalnum() and len(name) <= 23 for name in names)
