"""The plain MQTT connection of a service whose sensors another process may take over."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

from tagcast.adapters.base import Outlet, Wiring
from tagcast.adapters.mqtt.client import MqttClient
from tagcast.adapters.mqtt.link_thread import LinkThread
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.events import Advice, Forecast
from tagcast.tasks import cancel_once

_LAB_TICKS = 6  # in a keep-alive period. Hundreds of links that woke several times a second would fill a core
_LABS_PER_THREAD = 50  # hundreds of threads that wait for the interpreter together can stall it for minutes


class MqttSessions:
    """One link for the inputs and outputs, and one for each sensor's lab.

    A broker keeps messages for a session as a whole. So that a lab's results go to whoever runs its sensor next,
    whatever else that process runs, each lab has a session of its own.
    """

    def __init__(self, config: MqttConnection, wiring: Wiring) -> None:
        self._main = MqttClient(config, _without_labs(wiring))
        self.health = self._main.health
        self._lab_config = config.model_copy(update={"status_topic": False})
        self._labs: dict[str, MqttClient] = {}  # by session
        self._lab_threads = _shared_threads()
        self._tasks: dict[MqttClient, asyncio.Task[None]] | None = None  # while it runs
        self._take_labs(wiring)

    async def run(self) -> None:
        self._tasks = {}
        self._start_new_links()
        try:
            await asyncio.Future()
        finally:
            tasks, self._tasks = list(self._tasks.values()), None
            for task in tasks:
                cancel_once(task)
            await asyncio.wait(tasks)

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        self._main.publish(outlet, message)

    def rewire(self, wiring: Wiring) -> None:
        self._main.rewire(_without_labs(wiring))
        self._take_labs(wiring)
        self._start_new_links()

    def _take_labs(self, wiring: Wiring) -> None:
        wanted, tracker = by_session(wiring), self._main.tracker
        for session in self._labs.keys() - wanted.keys():
            link = self._labs.pop(session)
            tracker.forget(link)
            if self._tasks:
                cancel_once(self._tasks[link])
        for session, own in wanted.items():
            if session in self._labs:
                self._labs[session].rewire(own)
            else:
                link = self._labs[session] = MqttClient(self._lab_config, own, beside=self._main)
                link.tick_seconds, link.thread = link.login.keepalive / _LAB_TICKS, next(self._lab_threads)

    def _start_new_links(self) -> None:
        if self._tasks is not None:
            self._tasks = {link: task for link, task in self._tasks.items() if not task.done()}
            for link in {self._main, *self._labs.values()} - self._tasks.keys():
                self._tasks[link] = asyncio.create_task(link.run())


def _shared_threads() -> Iterator[LinkThread]:
    while True:
        yield from repeat(LinkThread("mqtt-labs"), _LABS_PER_THREAD)


def _without_labs(wiring: Wiring) -> Wiring:
    return replace(wiring, tags={name: tag for name, tag in wiring.tags.items() if name not in wiring.lab_owners})


def by_session(wiring: Wiring) -> dict[str, Wiring]:
    """The share of each lab's link."""
    sessions: dict[str, Wiring] = {}
    for name in wiring.tags.keys() & wiring.lab_owners.keys():
        owner = wiring.lab_owners[name]
        if owner not in sessions:
            sessions[owner] = replace(wiring, tags={}, outlets=(), instance=f"lab-{owner}")
        sessions[owner].tags[name] = wiring.tags[name]
    return sessions
