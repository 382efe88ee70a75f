"""The codes of connections and of their tags."""

from enum import StrEnum


class LinkState(StrEnum):
    """How a connection stands."""

    NOT_CONNECTED_YET = "not-connected-yet"
