"""The operator always wins, also against a write that is already on its way. The PLC is node-opcua."""

import asyncio
import random
from contextlib import suppress

from tagcast.config import Plant
from tagcast.events import Advice
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.service.service import Service
from tagcast.reasons.advice import LoopMode
from tests.support.dosing import plant_tables
from tests.support.opcua import Plc, in_loop, until, until_seen_off

TRIES = 50


async def close_until_written(plc, service):
    """The operator's last move may be heard after the loop has closed again, which rightly drops it."""
    async with asyncio.timeout(120):
        while plc.get("dose")[0] == 8.0:
            plc.set("auto", False)
            await until_seen_off(service, "y")
            plc.set("auto", True)
            await until(lambda: plc.get("dose")[0] != 8.0 or service.loops["y"].mode == LoopMode.DROPPED)


@in_loop
async def test_a_change_just_before_a_write_stays(tmp_path):
    with Plc(tmp_path / "plc") as plc:
        for name, kind, value in (("dose", "Double", 8.0), ("y", "Double", 46.0), ("auto", "Boolean", False)):
            plc.add(name, type=kind, value=value)
        for name in ("status", "beat"):
            plc.add(name, type="Int16")
        tables = plant_tables(plc.url)
        tables["sensors"]["y"] |= {"every": "200ms", "grace": "100ms"}
        tables["sensors"]["y"]["advice"]["max_step"] = 0.01
        tables["sensors"]["y"]["known"] = {"dose": {"gain": [1.5, 2.5]}}  # results cannot show it from such small moves
        armed, heard = asyncio.Event(), []

        def operator(message):
            """Acts after the advice is out, and before the loop hears of it or the subscription can tell."""
            if isinstance(message, Advice):
                heard.append(message)
                if armed.is_set() and message.advised not in (None, message.current):
                    plc.set("auto", False)
                    plc.set("dose", 8.0)
                    plc.writes()
                    armed.clear()

        async def lab():
            noise = random.Random(1)
            while True:
                plc.set("y", 50 + 2 * (plc.get("dose")[0] - 10) + noise.uniform(-0.2, 0.2))
                await asyncio.sleep(0.15)

        with Service(Plant.model_validate(tables, context={"folder": tmp_path})) as service:
            service.listeners.append(operator)
            tasks = [asyncio.create_task(service.run([close_loops])), asyncio.create_task(lab())]
            try:
                for _ in range(TRIES):
                    await close_until_written(plc, service)
                    armed.set()
                    await until(lambda: not armed.is_set())
                    heard.clear()
                    await until(lambda: heard)
                    assert (plc.get("dose")[0], [each for each in plc.writes() if each[0] == "dose"]) == (8.0, [])
            finally:
                for task in tasks:
                    task.cancel()
                    with suppress(asyncio.CancelledError):
                        await task
