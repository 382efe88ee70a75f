"""The `[store]` table."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator

from tagcast.config.base import Secret, Table, default, required


def _check_url(url: str) -> str:
    """Errors never quote the URL, which might hold a password."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("expected a URL such as postgresql://tagcast@db.plant/tagcast")
    login = url.partition("://")[2].partition("?")[0].rpartition("@")[0]
    if ":" in login or "password" in parse_qs(urlsplit(url).query):
        raise ValueError('a password does not belong in the URL; add the key password = { env = "NAME" }')
    return url


class StoreConfig(Table):
    """The `[store]` table: a PostgreSQL database that holds the facts, and decides which machine runs each sensor."""

    url: Annotated[str, AfterValidator(_check_url)] = required("A PostgreSQL URL, without the password.")
    password: Secret | None = default(None, "The password of the URL's user.")

    @property
    def location(self) -> str:
        return self.url.partition("?")[0]
