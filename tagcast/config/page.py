"""The `[page]` table."""

import re
from ipaddress import ip_address
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from tagcast.config.base import FilePath, Secret, Table, default

_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")


def split_address(text: str) -> tuple[str, int | None]:
    """The host and port of an address, or of a Host header. The host is empty if it is neither.

    >>> split_address("[::1]:8080"), split_address("Plant-PC"), split_address("http://plant-pc")
    (('::1', 8080), ('plant-pc', None), ('', None))
    """
    found = _ADDRESS.fullmatch(text.lower())
    return (found[1] or found[2], int(found[3]) if found[3] else None) if found else ("", None)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_listen(text: str) -> str:
    port = split_address(text)[1]
    if port is None or port > 65535:
        raise ValueError('expected an address and a port, such as "127.0.0.1:8080" or "0.0.0.0:8080"')
    return text


def _check_host(text: str) -> str:
    host, port = split_address(text)
    if not host or port is not None:
        raise ValueError('expected a host name alone, such as "tagcast.plant.example"')
    return host


def _check_header(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text) or text.lower() in ("authorization", "cookie"):
        raise ValueError('expected the name of a header that holds a user\'s name, such as "X-Forwarded-User"')
    return text


class PageConfig(Table):
    """The `[page]` table: the operator's page and its API."""

    enabled: bool = default(True, "Serve the page.")
    listen: Annotated[str, AfterValidator(_check_listen)] | None = default(
        None, "The address and port. Default: `127.0.0.1:8080`, or a free port if that one is taken."
    )
    token: Secret | None = default(None, "What users sign in with, 16 characters or more. Needed unless on loopback.")
    view_token: Secret | None = default(None, "A second token, whose holders may look and may change nothing.")
    user_header: Annotated[str, AfterValidator(_check_header)] | None = default(
        None, "The header in which a sign-on proxy names the user. It is believed only together with `token`."
    )
    hosts: tuple[Annotated[str, AfterValidator(_check_host)], ...] = default(
        (), "Further names under which browsers reach the page, such as a DNS alias or a proxy's."
    )
    certificate: FilePath | None = default(None, "Serve HTTPS with this certificate chain (PEM).")
    key: FilePath | None = default(None, "The certificate's private key (PEM, not encrypted).")

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.token and (self.hosts or not self.is_local):
            raise ValueError(
                'other machines can reach this page, so it needs a token, such as token = { env = "TAGCAST_TOKEN" }'
            )
        if not self.token and (self.view_token or self.user_header):
            raise ValueError("expected `token` beside `view_token` or `user_header`, or anyone could change anything")
        if (self.certificate is None) != (self.key is None):
            raise ValueError("expected `certificate` together with `key`")
        return self

    @property
    def is_local(self) -> bool:
        return self.listen is None or is_loopback(split_address(self.listen)[0])
