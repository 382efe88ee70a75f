"""TLS towards a broker: the context, and what to do about a certificate that it refuses."""

import ssl

from tagcast.config.kinds.mqtt import Broker
from tagcast.errors import UserError

# OpenSSL's X509_V_ERR codes.
_OUT_OF_DATE = (9, 10)
_OTHER_HOST = (62, 64)
_STRICT_ONLY = (78, *range(80, 95))  # rules of form, which Python applies from 3.13 on


def tls_context(config: Broker) -> ssl.SSLContext:
    """Raises UserError for a file that is missing or cannot be used."""
    for path in (config.ca_file, config.certificate, config.private_key):
        if path and not path.is_file():
            raise UserError(f"the certificate or key file {path} does not exist")
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError:
        raise UserError(f"cannot read ca_file {config.ca_file} as a PEM certificate") from None
    if not config.strict_certificates:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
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


def explain_distrust(config: Broker, error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _STRICT_ONLY:
        advice = (
            "Python 3.13 and later demand more of a certificate's form than most MQTT clients do. Have it issued anew "
            "with that mended, or set strict_certificates = false, which still checks signatures, dates and host name"
        )
    elif error.verify_code in _OUT_OF_DATE:
        advice = "check this machine's clock, or have the certificate renewed"
    elif error.verify_code in _OTHER_HOST:
        advice = "put a host name in the url that the certificate lists"
    elif config.ca_file:
        advice = f"check that {config.ca_file} holds the authority that signed it, and every authority above that one"
    else:
        advice = "set ca_file to the authority that signed it"
    return f"the certificate of {config.url} is not trusted ({error.verify_message.rstrip('.')}); {advice}"
