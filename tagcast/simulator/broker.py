"""An MQTT broker inside this process, for machines that have none."""

import asyncio
import ipaddress
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from tagcast.errors import UserError
from tagcast.simulator import addresses

_BACKLOG = 200  # messages on their way to subscribers


class EmbeddedBroker:
    """amqtt keeps its queues private, and they are the only measure of what the subscribers have taken."""

    def __init__(self, broker: Any, host: str, port: int) -> None:
        self._broker = broker
        self.url = addresses.join_url("mqtt", host, port)

    def subscriptions(self, topics: list[str]) -> int:
        """How many subscriptions match any of the topics."""
        filters = self._broker.subscriptions.items()
        return sum(len(who) for wanted, who in filters if any(self._broker._matches(each, wanted) for each in topics))

    async def drain(self, down_to: int = _BACKLOG) -> None:
        broker = self._broker
        while broker._broadcast_queue.qsize() + sum(not task.done() for task in broker._tasks_queue) > down_to:
            await asyncio.sleep(0.002)


@asynccontextmanager
async def open_broker(url: str) -> AsyncIterator[EmbeddedBroker]:
    """Listens at `mqtt://host:port`, on loopback only since it lets anyone in. Port 0 takes any free port."""
    host, port = _split(url)
    try:
        from amqtt.broker import Broker
        from amqtt.errors import BrokerError
    except ImportError:
        raise UserError(
            '--broker needs the optional amqtt package: run  pip install ".[broker]"  in the tagcast folder, '
            "or name a running broker with --mqtt and leave --broker out"
        ) from None
    port = addresses.free_port(host, port)
    for chatty in ("amqtt", "transitions"):  # they log each client that hangs up
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        raise addresses.cannot_listen(host, port, error.__cause__ or error) from error
    try:
        yield EmbeddedBroker(broker, host, port)
    finally:
        await broker.shutdown()


def _split(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
        if parts.scheme == "mqtt" and "@" not in url and ipaddress.IPv4Address(host).is_loopback:
            return host, 1883 if parts.port is None else parts.port
    except ValueError:
        pass
    raise UserError(f"--broker listens on loopback only: expected --mqtt with a URL such as {addresses.MQTT_URL}")
