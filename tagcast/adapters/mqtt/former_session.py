"""Fetches the lab results that a broker has kept under a client id which is no longer used."""

import asyncio
from concurrent.futures import Future
from dataclasses import replace

from tagcast.adapters.base import Wiring
from tagcast.adapters.mqtt.backlog import Backlog
from tagcast.adapters.mqtt.client import MqttClient
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.tasks import cancel_once


class FormerSession(MqttClient):
    """Resumes the session until it has nothing left. Then it connects with a clean one, which ends it for good."""

    def __init__(self, config: MqttConnection, wiring: Wiring, client_id: str) -> None:
        labs = {name: tag for name, tag in wiring.tags.items() if name in wiring.stamped}
        super().__init__(
            config.model_copy(update={"client_id": client_id, "status_topic": False}),
            replace(wiring, tags=labs, outlets=(), instance=""),
        )
        self._backlog = Backlog(None)  # how long its messages have waited is not known
        self._heard_before = 0
        self._ended: Future[None] = Future()

    async def empty(self) -> None:
        """Returns once all that the session held is on disk."""
        running = asyncio.create_task(self.run())
        try:
            await asyncio.wrap_future(self._ended)
        finally:
            cancel_once(running)
            await asyncio.wait([running])

    def connected(self) -> None:
        if self.persistent:
            self._heard_before = self._validator.lab_samples
            self._backlog.begin(self.session.resumed)
            self._backlog.await_end(self.session, self.receipts, self._connect_again)
        elif not self._ended.done():
            self._ended.set_result(None)

    def tick(self, now: float) -> None:
        """It has no status to send, and is never up to date."""

    def lost(self) -> None:
        """Its tags are those of the present session, which has not lost them."""

    def _connect_again(self) -> None:
        # A very long backlog is given up before its end, so only a connection that brought nothing shows an empty one.
        self.persistent = self._validator.lab_samples > self._heard_before
        self.renew()
