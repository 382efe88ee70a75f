"""Sees that no lab result stays behind at a broker when tagcast's client id there changes.

That happens when a sensor or a connection is renamed, the store is copied to another database, or `client_id` is set.
"""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial

from tagcast.adapters.base import Wiring
from tagcast.adapters.registry import driver_for
from tagcast.config import Plant
from tagcast.live.engine.engine import Engine
from tagcast.store import Session, Store

log = logging.getLogger("tagcast")

_POLL = 0.1  # seconds between looks for a link that has come up


async def empty_former_sessions(plant: Plant, wirings: Mapping[str, Wiring], engine: Engine, store: Store) -> None:
    """Notes the sessions that are now in use, and takes in what the earlier ones of these sensors still hold."""
    present = _client_ids(plant, wirings)
    if not present:
        return
    for former in await asyncio.wrap_future(engine.call(partial(_note, store, present))):
        sources = {plant.tags[plant.sensors[sensor].lab].source for sensor in former.sensors & present.keys()}
        for name in wirings.keys() & sources:
            while not engine.health[name].up:  # from then on, the present session gets every result
                await asyncio.sleep(_POLL)
            config = plant.connections[name]
            await driver_for(config).empty_session(config, wirings[name], former.client_id)
            log.info("%s: took in what the broker kept for the former client id %s", name, former.client_id)
        await asyncio.wrap_future(engine.call(partial(_forget, store, former)))


def _client_ids(plant: Plant, wirings: Mapping[str, Wiring]) -> dict[str, str]:
    """By sensor, for those whose lab results a broker keeps."""
    by_tag: dict[str, str] = {}
    for name, wiring in wirings.items():
        by_tag |= driver_for(plant.connections[name]).sessions(plant.connections[name], wiring)
    return {name: by_tag[sensor.lab] for name, sensor in plant.sensors.items() if sensor.lab in by_tag}


def _note(store: Store, present: Mapping[str, str]) -> list[Session]:
    """Saves the present sessions, and gives the former ones that no other service can be using."""
    with store.transaction():
        store.sessions.save(present)
        former = [each for each in store.sessions.others(present) if store.holds_all or each.sensors <= present.keys()]
        # The original of a copied store may still run, and its results must stay its own.
        foreign = [each for each in former if each.home != store.sessions.home]
        for each in foreign:
            store.sessions.forget(each.client_id)
    if foreign:
        log.warning(
            "this store was last used at %s, so it may be a copy. Lab results that the broker has kept for the client "
            "id %s are left there; if this is the same service, set client_id to that id",
            foreign[0].home,
            foreign[0].client_id,
        )
    return [each for each in former if each not in foreign]


def _forget(store: Store, session: Session) -> None:
    with store.transaction():
        store.sessions.forget(session.client_id)
