"""The demo itself: a simulated plant over OPC UA, the real service on it, and a running commentary."""

import asyncio
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from tagcast.cli import common
from tagcast.cli.common import say
from tagcast.config import Plant
from tagcast.events import Action, Advice, Forecast, LabResult
from tagcast.history.priming import prime
from tagcast.live.service.service import Service
from tagcast.page import serve_page
from tagcast.replay import backtest_plant
from tagcast.simulator import PLANTS, SimulatedPlant
from tagcast.simulator.addresses import OPCUA_URL, Endpoints
from tagcast.simulator.plant_toml import plant_config
from tagcast.simulator.serving import serve
from tagcast.store import Store
from tagcast.streamer import RESULTS_KEPT
from tagcast.times import DAY, MINUTE, NEVER, format_duration, to_datetime

_HISTORY = {"sinter": 28, "converter": 8, "blow": 8}  # days
_SPEED = {"sinter": 240, "converter": 60, "blow": 60}  # a heat lasts long enough to enter its result on the page
_SHOWN_EVERY = 10 * MINUTE
_FOLLOWED_EVERY = 30 * MINUTE
_FIRST_LAB_AFTER = 15 * MINUTE
_NARRATED = ("runner", "journal")  # the modules that log results, statuses and connections, which the commentary tells


def show(name: str, port: int | None) -> None:
    say(f"Learning from {_HISTORY[name]} days of its history first.")
    with TemporaryDirectory(prefix="tagcast-demo-") as folder:
        plant = _learn_history(name, Path(folder))
        common.start_logging()
        logging.getLogger("tagcast").addFilter(
            lambda line: line.module not in _NARRATED or line.levelno >= logging.ERROR
        )
        common.run_until_stopped(_run(plant, Path(folder), port))


def _config(plant: SimulatedPlant, folder: Path, url: str, port: int | None = None) -> Plant:
    page = {} if port is None else {"page": {"listen": f"127.0.0.1:{port}"}}
    return Plant.model_validate(plant_config(plant, Endpoints(opcua=url)) | page, context={"folder": folder})


def _learn_history(name: str, folder: Path) -> SimulatedPlant:
    plant, twin = PLANTS[name](), PLANTS[name]()
    # A twin tells when a result is due, so that the history can end just before and nobody waits long for one.
    arrivals = twin.record(_HISTORY[name]).series[next(iter(plant.sensors))].arrived
    assert arrivals is not None
    record = plant.record((arrivals.max() - _FIRST_LAB_AFTER - plant.now) / DAY)
    config = _config(plant, folder, OPCUA_URL)  # a backtest opens no connection
    with common.progress_bar("Learning") as progress, Store(config.state_dir) as store:
        prime(store, backtest_plant(config, record, keep=True, progress=progress), config.retention)
    return plant


async def _run(plant: SimulatedPlant, folder: Path, port: int | None) -> None:
    url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    speed, first_row = _SPEED[plant.name], plant.next_time or plant.now
    server = asyncio.create_task(
        serve(
            plant,
            opcua="opc.tcp://127.0.0.1:0",
            speed=speed,
            wait=None,
            ready=lambda at: url.set_result(at.opcua or ""),
        )
    )
    tasks = [server]
    try:
        await asyncio.wait([url, server], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if server.done():
            return server.result()
        say(f"The plant runs at {speed} times real time on {url.result()}. Ctrl+C stops it.")
        if any(sensor.get("advice") for sensor in plant.sensors.values()):
            by_heat = any(tag.role == "heat" for tag in plant.tags.values())
            when = "before each blow" if by_heat else f"every {format_duration(_FOLLOWED_EVERY)}"
            say(f"Its operator takes the advice {when}.")
        with Service(_config(plant, folder, url.result(), port)) as service:
            _accept_held_results(service)
            narrator = _Narrator(plant, service, first_row)
            service.listeners.append(narrator.hear)
            tasks.append(asyncio.create_task(service.run([serve_page, narrator.tell_labs])))
            try:
                for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    ended.result()
            finally:  # the service leaves first, as it marks its outputs on the server
                tasks[1].cancel()
                await asyncio.wait(tasks[1:])
    finally:
        server.cancel()
        await asyncio.wait([server])


def _accept_held_results(service: Service) -> None:
    """The operator would have dealt with them days ago. This plant's lab makes no mistakes, so each is true."""
    for name, runner in service.engine.runners.items():
        for result in runner.sensor.view(RESULTS_KEPT).results:
            if result.state == "held":
                service.engine.act(name, Action("accept", result.key, who="the simulated operator"))


class _Narrator:
    """Prints what happens, in the plant's own time, and plays the operator."""

    def __init__(self, plant: SimulatedPlant, service: Service, first_row: int) -> None:
        self._plant, self._service = plant, service
        self._told_until = plant.now
        self._first_row = first_row
        self._heat: str | None = None  # the newest
        self._charged = NEVER  # and its first tick

    def hear(self, message: Forecast | Advice) -> None:
        if message.time < self._first_row:
            return  # of the history
        if isinstance(message, Advice):
            self._hear_advice(message)
        elif message.horizon == 0 and (message.heat or message.time % _SHOWN_EVERY == 0):
            if message.heat != self._heat:
                self._heat, self._charged = message.heat, message.time
            value, lower, upper = (_number(each) for each in (message.value, message.lower, message.upper))
            status = ": ".join(filter(None, (message.status, message.reason)))
            heat = f"heat {message.heat}: " if message.heat else ""
            unit = self._plant.tags[message.sensor].unit
            words = f"{heat}{message.sensor} {f'{value} {unit}'.strip()} ({lower} to {upper}), {status}"
            _show(message.time, "forecast", words)

    def _hear_advice(self, advice: Advice) -> None:
        if self._heat:
            shown = looked_at = advice.time == self._charged == self._plant.now  # the blow has yet to start
        else:
            shown, looked_at = advice.time % _SHOWN_EVERY == 0, advice.time % _FOLLOWED_EVERY == 0
        taken = looked_at and advice.advised not in (None, advice.current)
        if taken:
            self._plant.write(advice.tag, advice.advised or 0)
        if shown:
            words = (advice.expects or f"{advice.tag} is withheld") + " (taken)" * taken
            _show(advice.time, "advice", ": ".join(filter(None, (words, advice.reason))))

    async def tell_labs(self, service: Service) -> None:

        def new_results() -> list[tuple[str, LabResult]]:
            runners = service.engine.runners.values()
            after, self._told_until = self._told_until, max(self._told_until, min(each.sensor.now for each in runners))
            results = ((each.name, result) for each in runners for result in each.sensor.view().results[::-1])
            return [(name, result) for name, result in results if after < result.arrived <= self._told_until]

        while True:
            for name, result in await service.ask(new_results):
                sample = f"heat {result.heat}" if result.heat else f"sampled {to_datetime(result.sampled):%H:%M}"
                late = format_duration(result.arrived - result.sampled)
                forecast = f"; the forecast was {_number(result.issued[0].value)}" if 0 in result.issued else ""
                _show(result.arrived, "LAB", f"{name} {_number(result.value)}, {sample}, {late} late{forecast}")
            await asyncio.sleep(0.2)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def _show(time: int, kind: str, words: str) -> None:
    typer.echo(f"{to_datetime(time):%a %H:%M}  {kind:9}{words}")
