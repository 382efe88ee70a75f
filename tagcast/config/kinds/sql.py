"""Connections to a database, such as a LIMS's."""

import re
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ValidationInfo

from tagcast.config.base import Period, Secret, default, required
from tagcast.config.connection import AddressKeys, Capability, ConnectionConfig, DraftHints

EXAMPLE_QUERY = "select component as tag, sampled as time, result as value from results where sampled >= :since"

_PASSWORD = re.compile(r"://[^/@]*:.*@|(?:pwd|passwd|password)(?:=|%3d)", re.IGNORECASE)
_SQLITE_FILE = re.compile(r"(sqlite[^:]*:///)(?!file:)([^?]+)(.*)")


def _check_url(url: str, info: ValidationInfo) -> str:
    """Errors never quote the URL, which might hold a password."""
    file = _SQLITE_FILE.fullmatch(url)
    if file:
        folder: Path = (info.context or {}).get("folder", Path())
        return f"{file[1]}{folder / file[2]}{file[3]}"
    if not re.match(r"[\w+]+://", url):
        raise ValueError("expected a URL such as postgresql://user@host/database or sqlite:///lims.db")
    if _PASSWORD.search(url):
        raise ValueError('a password does not belong in the URL; add the key password = { env = "NAME" }')
    return url


class SqlConnection(ConnectionConfig):
    """A `[connections.NAME]` table with `kind = "sql"`."""

    capabilities = Capability.HISTORY | Capability.BROWSE
    tag_keys = AddressKeys((), ("name",))
    url_schemes = ("postgresql", "mssql+pyodbc", "sqlite")
    hints = DraftHints(
        "lims",
        "postgresql://tagcast@lims.plant/lab",
        keys={"query": EXAMPLE_QUERY},
        anonymous={"query": EXAMPLE_QUERY},
    )

    kind: Literal["sql"] = required("The kind of source.")
    url: Annotated[str, AfterValidator(_check_url)] = required("An SQLAlchemy URL, without the password.")
    query: str = required(
        "Returns `tag`, `time` and `value`, and perhaps `sample`, `heat`, `quality` and `reported`, from `:since` on."
    )
    password: Secret | None = default(None, "The password of the URL's user.")
    poll: Period = default("1min", "The time between queries.")
    look_back: Period = default("7d", "`:since` is now less this, so that late results and corrections are found.")
    timezone: ZoneInfo | None = default(None, "The zone of times that name none. Without it they are refused.")
    good: list[str | int | bool] | None = default(
        None, "The values of `quality` that mean good. Default: the usual ones."
    )
    decimal: Literal["point", "comma"] | None = default(None, "The decimal sign in text such as `1,234`, if ambiguous.")

    @property
    def location(self) -> str:
        return self.url.partition("?")[0]


TABLE = SqlConnection
