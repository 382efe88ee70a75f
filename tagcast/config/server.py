"""tagcast's own OPC UA server."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from tagcast.config.base import FilePath, Table, default
from tagcast.config.kinds.opcua import Url


class OwnServer(Table):
    """The `[server]` table: tagcast's own read-only OPC UA server."""

    url: Url = default("opc.tcp://127.0.0.1:4841", "Where it listens.")
    security: Literal["none", "encrypt"] = default(
        "none", "`encrypt` signs, encrypts and admits only `trusted_clients`. Must be stated unless on loopback."
    )
    trusted_clients: tuple[FilePath, ...] = default((), "The certificates (DER or PEM) of the clients that may read.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        local = re.fullmatch(r"localhost|::1|127(\.[0-9]+){3}", urlsplit(self.url).hostname or "")
        if not local and "security" not in self.model_fields_set:
            raise ValueError('other machines can reach this url, so state security = "encrypt" or "none"')
        if (self.security == "encrypt") != bool(self.trusted_clients):
            raise ValueError('security = "encrypt" and trusted_clients go together')
        return self
