"""The real service against a real OPC UA server on loopback, under the wall clock."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from asyncua import ua

from tagcast.config import Plant
from tagcast.events import Advice
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.service.service import Service
from tagcast.wording.loop import describe_loop
from tests.support.dosing import plant_tables
from tests.support.dosing_plc import Plc, give_history
from tests.support.opcua import in_loop, until


@asynccontextmanager
async def running(plc, plant, *listeners):
    with Service(plant) as service:
        moves = []
        service.listeners.extend(listeners)
        service.listeners.append(
            lambda each: isinstance(each, Advice) and each.advised not in (None, each.current) and moves.append(each)
        )

        async def stays_advisory(status, words):
            await until(
                lambda: plc["status"] == status and "y" in service.loops and words in describe_loop(service.loops["y"])
            )
            writes, advised = len(plc.writes), len(moves)
            await until(lambda: len(moves) > advised + 2)
            assert (len(plc.writes), plc["status"]) == (writes, status)

        task = asyncio.create_task(service.run([close_loops]))
        try:
            yield stays_advisory
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


@in_loop
async def test_the_loop_closes_drops_and_waits_to_be_enabled_again(tmp_path, caplog):
    at_rest = asyncio.Event()

    def note_rest(message):
        if isinstance(message, Advice) and message.advised == message.current:
            at_rest.set()

    async with Plc().serving() as plc:
        plant = Plant.model_validate(plant_tables(plc.url), context={"folder": tmp_path})
        give_history(plant)
        async with running(plc, plant, note_rest) as stays_advisory:
            await until(lambda: plc["beat"] > 0)
            await stays_advisory(0, "auto is off")
            assert not plc.writes
            beat = plc["beat"]

            await plc.set("auto", True)
            await until(lambda: abs(plc["dose"] - 10) < 0.5 and plc["status"] == 1)  # it may hold for a moment
            assert plc["beat"] > beat
            assert plc.writes[0] == pytest.approx(7.5, abs=0.5)

            at_rest.clear()
            # A move between a write and its read-back would drop the loop for that reason instead.
            await asyncio.wait_for(at_rest.wait(), 60)
            await plc.set("dose", 3.0)
            await stays_advisory(2, "moved to 3 by someone else")
            assert "moved to 3 by someone else" in caplog.text
            await plc.set("dose", 3.0)

            plc.clamp = 3.0
            await plc.enable()
            await stays_advisory(2, "dose reads 3 after")

            plc.clamp = None
            await plc.nodes["dose"].set_writable(False)
            await plc.enable()
            await stays_advisory(2, "cannot move dose")
            await plc.nodes["dose"].set_writable()

            await plc.enable()
            await until(lambda: plc["status"] == 1)
            await plc.set("auto", True, ua.StatusCodes.BadSensorFailure)
            await plc.set("auto", True)
            await stays_advisory(2, "auto is bad")

            await plc.enable()
            await until(lambda: plc["status"] == 1)
        assert (plc["status"], plc["beat"]) == (0, 0)

        await plc.set("dose", 3.0)
        async with running(plc, plant) as stays_advisory:
            await stays_advisory(2, "has just started")
            await plc.enable()
            await until(lambda: plc["dose"] != 3.0)
