"""Tells the log how the inputs' health changes, without letting a flapping one flood it."""

import logging
from collections.abc import Iterable

from tagcast.events import HealthChange
from tagcast.reasons import InputFault, Reason
from tagcast.times import MINUTE, NEVER, SECOND
from tagcast.wording import MAX_NAMED, describe

log = logging.getLogger("tagcast")

QUIET_FOR = 10 * MINUTE  # before a tag's next fault is brought up
_LOOK_EVERY = 5 * SECOND  # for faults that wait until then, of which there may be thousands


class InputLog:
    """One for all sensors, so that a tag that many of them read is named once."""

    def __init__(self) -> None:
        self._present: dict[str, InputFault | None] = {}  # of the tags that may have something to tell
        self._passing: dict[str, InputFault] = {}  # seen since the last look, though perhaps gone again
        self._told: dict[str, InputFault] = {}  # and not yet told to be over
        self._told_at: dict[str, int] = {}
        self._has_news, self._looked_at = False, NEVER

    def note(self, changes: Iterable[HealthChange]) -> None:
        for change in changes:
            self._has_news = True
            self._present[change.tag] = change.fault
            if change.fault:
                self._passing[change.tag] = change.fault

    def look(self, now: int) -> None:
        """Logs what is news, a line for each kind of fault. `now` is by the machine's clock."""
        if not self._has_news and abs(now - self._looked_at) < _LOOK_EVERY:
            return
        self._has_news, self._looked_at = False, now
        faulty: dict[InputFault, list[str]] = {}
        sound = []
        for tag, present in list(self._present.items()):
            fault = present or self._passing.get(tag)
            if fault and fault != self._told.get(tag) and abs(now - self._told_at.get(tag, NEVER)) >= QUIET_FOR:
                self._told[tag], self._told_at[tag] = fault, now
                faulty.setdefault(fault, []).append(tag)
            if present is None and tag in self._told:
                del self._told[tag]
                sound.append(tag)
            if present == self._told.get(tag):
                del self._present[tag]
        self._passing.clear()
        for fault, tags in faulty.items():
            log.warning("inputs: %s", describe(Reason(fault, tuple(tags))))
        if sound:
            more = f" and {len(sound) - MAX_NAMED} more" if len(sound) > MAX_NAMED else ""
            log.info("inputs: in order again: %s%s", ", ".join(sound[:MAX_NAMED]), more)
