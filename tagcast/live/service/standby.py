"""Runs a config whose store is in PostgreSQL: stands by, takes over what is free, and stops when its claim is lost."""

import asyncio
import gc
import logging
import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path

from tagcast.adapters.base import Tenancy, wall_time
from tagcast.adapters.registry import driver_for
from tagcast.config import Plant
from tagcast.config.setpoints import advice_groups
from tagcast.errors import UserError
from tagcast.live.reload import read_config
from tagcast.live.service.request_rows import RowMailbox
from tagcast.live.service.requests import IMPORT, Mailbox, Request
from tagcast.live.service.service import Service
from tagcast.live.service.share import Share
from tagcast.store import Backend, LoginRefused, StoreUnavailable
from tagcast.store.postgres.backend import Postgres
from tagcast.store.postgres.claims import Claims

log = logging.getLogger("tagcast")

Extra = Callable[[Service], Awaitable[None]]

_LOOK_EVERY = 0.25  # seconds between looks for a free claim
_NOTE_EVERY = 5.0  # seconds between notes of how far the connections have been heard
_RETRY_AFTER = 0.5  # seconds


class ClaimedShare(Share):
    """A process runs those sensors of its share whose claims it holds."""

    def __init__(self, plant: Plant, subset: bool, source: Path | None) -> None:
        super().__init__(plant, subset, source)
        assert plant.store
        self._config = plant.store
        self._lease = ""

    def begin_lease(self) -> None:
        """Call it only once nothing runs under the last one."""
        self.claims = Claims(self._config, self.instance, replaces=self._lease)
        self._lease = self.claims.id
        self.tenancy = Tenancy(self.claims.store_id, self.claims.is_valid)

    def backend(self) -> Backend:
        return Postgres(self._config, list(self.plant.sensors), self.claims)

    def open_mailbox(self) -> Mailbox:
        return RowMailbox(self.claims)

    def take(self, plant: Plant) -> Plant:
        without_advice = [(name,) for name, config in plant.sensors.items() if not config.advice]
        taken = self.claims.take([*advice_groups(plant.sensors), *without_advice])
        return plant.only([name for name in plant.sensors if name in taken])

    def keep_only(self, sensors: Collection[str]) -> None:
        self.claims.keep_only(sensors)

    def heard_until(self, sensors: Collection[str]) -> int | None:
        return self.claims.heard_until(sensors) if self.plant.clock == "wall" else None


class Supervisor:
    """Has a `Service` run for as long as this process holds claims. `extras` run beside each such service."""

    def __init__(self, share: ClaimedShare, reload_wanted: threading.Event, extras: Sequence[Extra]) -> None:
        self.share, self._reload_wanted, self._extras = share, reload_wanted, extras
        self._has_connected = False

    async def run(self) -> None:
        """Until cancelled, or until a `UserError` that trying again would not mend."""
        status = self.share.status
        for config in self.share.plant.connections.values():
            await asyncio.to_thread(driver_for, config)  # loading its library would delay a take-over
        while True:
            try:
                await asyncio.to_thread(self.share.begin_lease)
                gc.collect()  # or else the sensors of each lost lease would stay in memory beside the new ones
                await self._hold_lease()
            except (StoreUnavailable, LoginRefused) as error:
                if isinstance(error, LoginRefused) and not self._has_connected:
                    raise
                if status.trouble != str(error):
                    log.error("%s; no sensor runs here until that passes", error)
                status.trouble, status.waiting = str(error), dict.fromkeys(self.share.plant.sensors)
            await asyncio.sleep(_RETRY_AFTER)

    async def _hold_lease(self) -> None:
        claims, status = self.share.claims, self.share.status
        if self._has_connected or status.trouble:
            log.info("the database answers again")
        self._has_connected, status.trouble = True, None
        try:
            plant = await self._stand_by()
            log.info("running %s", _listed(plant.sensors))
            with await asyncio.to_thread(
                Service, plant, reload_wanted=self._reload_wanted, share=self.share
            ) as service:
                await service.run([*self._extras, self._take_what_is_free, self._note_heard])
        except StoreUnavailable as error:
            raise claims.loss or error from None
        finally:
            await asyncio.to_thread(claims.close)

    async def _stand_by(self) -> Plant:
        """Gives the sensors that it has taken, once there are any."""
        with closing(await asyncio.to_thread(self.share.open_mailbox)) as mailbox:
            while True:
                plant = await self._look(())
                if plant.sensors:
                    return plant
                await mailbox.answer_next(self._answer_in_standby, self._reload_wanted)
                await asyncio.sleep(_LOOK_EVERY)

    async def _answer_in_standby(self, request: Request) -> list[str]:
        if request.kind == IMPORT:
            raise UserError("that service no longer runs the sensor; import again")
        share = self.share
        share.plant, _ = await asyncio.to_thread(
            read_config, share.plant, share.source, share.subset, request.details.get("fingerprint")
        )
        return []

    async def _look(self, running: Collection[str]) -> Plant:
        """Takes what is free besides the sensors that run, and notes who runs the rest. Gives all that it holds."""
        share, status = self.share, self.share.status
        holders = await asyncio.to_thread(share.claims.holders)
        held = share.plant.only([name for name in share.plant.sensors if name in running])
        if share.plant.sensors.keys() - holders.keys() - set(running):
            held = await asyncio.to_thread(share.take, share.plant)
        waiting = {name: holders.get(name) for name in share.plant.sensors if name not in held.sensors}
        if waiting and waiting != status.waiting:
            log.info("standing by for %s, now run on %s", _listed(waiting), _listed({*filter(None, waiting.values())}))
        status.waiting = waiting
        return held

    async def _take_what_is_free(self, service: Service) -> None:
        """It also stops the service as soon as the lease is lost, since the look then fails."""
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            async with service.changing:
                held = await self._look(service.plant.sensors)
                coming = held.sensors.keys() - service.plant.sensors.keys()
                if coming:
                    log.info("taking over %s", _listed(coming))
                    await service.take_over()

    async def _note_heard(self, service: Service) -> None:
        while True:
            if all(each.health.up for each in service.connections.values()):
                async with service.changing:
                    await asyncio.to_thread(self.share.claims.note_heard, wall_time())
                await asyncio.sleep(_NOTE_EVERY)
            await asyncio.sleep(_LOOK_EVERY)


def _listed(names: Collection[str]) -> str:
    first = sorted(names)[:5]
    return (", ".join(first) or "no machine") + (f" and {len(names) - 5} more" if len(names) > 5 else "")
