"""Has each sensor tell its outputs when an outage begins and ends."""

from collections.abc import Callable, Iterable, Mapping

from tagcast.adapters.base import Health
from tagcast.live.engine.outages import Outage, find_outage
from tagcast.live.engine.router import Router
from tagcast.live.engine.runner import Message, SensorRunner
from tagcast.live.engine.state import State
from tagcast.times import NEVER, SECOND

_LOOK_EVERY = SECOND  # a link that is back sooner than this has cost no input


class OutageWatch:
    """Looks at the connections' `health` and the router's newest samples between ticks."""

    def __init__(self, health: Mapping[str, Health], router: Router, publish: Callable[[list[Message]], None]) -> None:
        self._health, self._router, self._publish = health, router, publish
        self._seen: dict[str, Outage | None] = {}  # by sensor, at the last look
        self._looked_at = NEVER

    def tell(self, runners: Iterable[SensorRunner], now: int) -> None:
        """Under the wall clock, an outage that lasts from one look to the next is told without waiting for a tick."""
        if abs(now - self._looked_at) < _LOOK_EVERY:
            return
        self._looked_at, before, self._seen = now, self._seen, {}
        for runner in runners:
            outage = self._seen[runner.name] = self._outage_of(runner)
            if outage is None and runner.outage:
                self._publish(runner.end_outage(now, reinstate=True))
            elif outage and outage != runner.outage and outage == before.get(runner.name):
                self._publish(runner.begin_outage(now, outage))

    def withdraw(self, runners: Iterable[SensorRunner], now: int) -> None:
        """While the data clock stands still nothing expires, so all that rests on a lost source is withdrawn."""
        for runner in runners:
            outage = self._outage_of(runner)
            if outage and runner.state is State.RUNNING:
                self._publish(runner.begin_outage(now, outage._replace(is_total=True)))
            elif not outage and runner.outage:
                self._publish(runner.end_outage(now, reinstate=not runner.pace.repeats))

    def _outage_of(self, runner: SensorRunner) -> Outage | None:
        return find_outage(runner.source_tags, self._health, self._router.latest)
