"""From a connection's table to the code that does its work."""

from importlib import import_module
from typing import Any

from tagcast.adapters.base import Driver
from tagcast.config.connection import ConnectionConfig


def driver_for(config: ConnectionConfig) -> Driver[Any]:
    """The `DRIVER` in the folder of the connection's kind. This is what loads a protocol's library."""
    driver: Driver[Any] = import_module(f"tagcast.adapters.{config.kind}.driver").DRIVER
    return driver
