"""What a running service does when asked to: take a changed config, or an import."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tagcast.config import Plant, load_config
from tagcast.errors import UserError
from tagcast.history.merging import History, Merge
from tagcast.live.changes import SensorChange, adopt, describe_changes, read_tables
from tagcast.live.engine.runner import SensorRunner
from tagcast.live.identity import Identities
from tagcast.live.service.requests import IMPORT, POLL, RELOAD, Request, fingerprint
from tagcast.store import StoreReader
from tagcast.times import NEVER

if TYPE_CHECKING:
    from tagcast.live.service.service import Service

log = logging.getLogger("tagcast")

_NEED_A_RESTART = ("state_dir", "clock", "page", "server")


async def answer_requests(service: "Service") -> None:
    """Runs beside the service. One request is dealt with at a time."""
    while True:
        if service.reload_wanted.is_set():
            service.reload_wanted.clear()
            with suppress(UserError):
                await _answer(service, Request(RELOAD, "SIGHUP"))
        if request := service.requests.take():
            try:
                request.answer(await _answer(service, request))
            except UserError as error:
                request.answer(refusal=str(error))
            except Exception as error:
                request.answer(refusal=f"the service failed at that ({type(error).__name__}: {error}); see its log")
                raise
        else:
            await asyncio.sleep(POLL)


async def _answer(service: "Service", request: Request) -> list[str]:
    try:
        lines = await (_import(service, request) if request.kind == IMPORT else _reload(service, request))
    except UserError as error:
        log.error("%s refused, and the service runs on as it was: %s", request.kind, error)
        raise
    for line in lines:
        log.info("%s", line)
    log.info("%s by %s done", request.kind, request.who)
    return lines


async def _reload(service: "Service", request: Request) -> list[str]:
    """All that can be refused comes before the first thing is changed."""
    engine, board, old = service.engine, service.switchboard, service.plant
    plant, tables = await asyncio.to_thread(_read_again, service, request.details.get("fingerprint"))
    touched, reopened = await asyncio.to_thread(_differences, old, plant)
    runners = await asyncio.to_thread(engine.new_runners, plant, touched)
    plan = await asyncio.to_thread(board.plan, plant, engine.now)

    leaving = [name for name in old.sensors if name in touched or name not in plant.sensors]
    await service.stop_sensor_jobs(leaving)
    await board.close(plan.closing, service.jobs)
    board.forget(leaving)

    def take_over() -> dict[str, SensorChange]:
        engine.flush(leaving)
        changes = adopt(service.store, plant, tables, request.who)
        renames = [each for change in changes.values() for each in change.stored_as.values()]
        renamed = {was: tag for each in renames for was, tag in each.items() if tag in plant.tags}
        engine.router.reroute(plant, renamed, _outdated(old, plant, renamed, reopened))
        engine.replace_runners(plant, runners, changes)
        _hold(service, runners.values())
        return changes

    changes = await service.ask(take_over)
    service.take_plant(plant)
    board.connect(plan)
    board.start(plan.opened, service.jobs, vital=False)
    service.start_sensor_jobs(touched)
    await _release(runners.values())
    return describe_changes(changes)


def _read_again(service: "Service", wanted: str | None) -> tuple[Plant, object]:
    old, source = service.plant, service.source
    if source is None:
        raise UserError("this service was not started from a config file, so it cannot read one again")
    if wanted not in (None, fingerprint(source)):
        raise UserError(f"the service runs {source}, and you named another file; put your changes into that one")
    plant = load_config(source)
    if fixed := [key for key in _NEED_A_RESTART if not _same(getattr(old, key), getattr(plant, key))]:
        raise UserError(f"{source}: a change of {' and '.join(fixed)} needs a restart of the service")
    if service.subset:
        if missing := [name for name in old.sensors if name not in plant.sensors]:
            raise UserError(f"{source} has no {', '.join(missing)}, which --sensors names; that needs a restart")
        plant = plant.only(list(old.sensors))
    return plant, read_tables(source)


def _same(old: object, new: object) -> bool:
    return old.resolve() == new.resolve() if isinstance(old, Path) and isinstance(new, Path) else old == new


def _differences(old: Plant, new: Plant) -> tuple[list[str], set[str]]:
    """The sensors that are new or changed, and the connections that are changed or gone."""
    before, after = Identities(old), Identities(new)
    sensors = [
        name for name in new.sensors if name not in old.sensors or before.of(name).settings != after.of(name).settings
    ]
    return sensors, {name for name, config in old.connections.items() if new.connections.get(name) != config}


def _outdated(old: Plant, new: Plant, renamed: dict[str, str], connections: Collection[str]) -> set[str]:
    """The tags whose standing values came from where they will come from no longer."""
    before, after = Identities(old), Identities(new)
    return {
        name
        for name, tag in old.tags.items()
        if tag.source in connections
        or (now := renamed.get(name, name)) not in new.tags
        or (new.tags[now] != tag and not {*before.addresses(name)} & {*after.addresses(now)})
    }


def _hold(service: "Service", runners: Collection[SensorRunner]) -> None:
    """Keeps the engine from these. The data clock stands still for the engine, so under it there is no need."""
    for runner in runners:
        runner.busy = service.plant.clock == "wall"


async def _release(runners: Collection[SensorRunner]) -> None:
    """Their models are rebuilt off the engine's thread, so that the other sensors tick on time."""
    for runner in runners:
        if runner.busy and not runner.ready:
            await asyncio.to_thread(runner.warm)
        runner.busy = False


async def _import(service: "Service", request: Request) -> list[str]:
    history = await asyncio.to_thread(History.from_store, StoreReader(request.folder), request.details)
    runner = service.engine.runners.get(history.sensor)
    if runner is None or runner.config.lab != history.lab:
        raise UserError(f"the config of {history.sensor} has changed meanwhile; import again")
    return [await _merge(service, runner, history, request.who)]


async def _merge(service: "Service", runner: SensorRunner, history: History, who: str) -> str:
    engine = service.engine

    def begin() -> Merge:
        engine.flush([runner.name])
        _hold(service, [runner])
        until = runner.sensor.now if runner.sensor.now > NEVER else engine.now
        return Merge(service.store, history, until, who)

    def finish(merge: Merge) -> str:
        while merge.step():
            pass
        engine.flush([runner.name])
        said = merge.finish(engine.now)
        if merge.changed and engine.now is None:
            engine.load()
        elif merge.changed:
            engine.clock.rejoin(runner)
        return said

    if service.plant.clock == "data":
        return await service.ask(lambda: finish(begin()))
    try:
        merge = await service.ask(begin)
        while await service.ask(merge.step):
            pass
        return await service.ask(lambda: finish(merge))
    finally:
        await _release([runner])
