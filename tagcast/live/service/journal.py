"""Tells the log what happens to the connections, without letting a flapping one flood it."""

import asyncio
import logging
import time
from collections.abc import Collection

from tagcast.adapters.base import Health
from tagcast.wording import describe

log = logging.getLogger("tagcast")

QUIET_FOR = 600.0  # seconds before the same subject is brought up again
_POLL = 0.5
_LINES = 10  # of problems at a time
_LOSSES = ("malformed", "bad_stamps", "overflows", "refused", "gaps_unfilled")


class Journal:
    """Logs the changes in one connection's health. Time is an argument, in seconds."""

    def __init__(self, name: str, labs: Collection[str]) -> None:
        self._name, self._labs = name, labs
        self._state = Health().state
        self._told: dict[tuple[str, str], tuple[float, object]] = {}  # by subject: when, and what

    def look(self, health: Health, now: float) -> None:
        state = health.state
        if state != self._state:
            self._state = state
            log.log(logging.INFO if health.up else logging.WARNING, "%s: %s", self._name, describe(state))
        found = health.real_problems(self._labs) if health.up else {}
        news = [f"{key}: {describe(why)}" for key, why in found.items() if self._is_news("problem", key, why, now)]
        for line in news[:_LINES]:
            log.warning("%s: %s", self._name, line)
        if len(news) > _LINES:
            log.warning("%s: and %d more; the page lists them", self._name, len(news) - _LINES)
        for what in _LOSSES:
            count = health.counts.get(what)
            if count and self._is_news("count", what, count, now):
                log.warning("%s: %s so far: %d", self._name, what.replace("_", " "), count)
        for subject, (when, _) in list(self._told.items()):
            if subject[0] == "problem" and subject[1] not in found and health.up and now - when >= QUIET_FOR:
                del self._told[subject]

    def _is_news(self, kind: str, key: str, what: object, now: float) -> bool:
        when, told = self._told.get((kind, key), (-QUIET_FOR, None))
        news = what != told and now - when >= QUIET_FOR
        if news:
            self._told[kind, key] = now, what
        return news


async def keep_journal(name: str, health: Health, labs: Collection[str]) -> None:
    """Logs what happens to one connection, until cancelled."""
    journal, began = Journal(name, labs), time.monotonic()
    while True:
        await asyncio.sleep(_POLL)
        journal.look(health, time.monotonic() - began)
