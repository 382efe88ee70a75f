"""A job stops whenever it is told to, and tidies up."""

import asyncio
import signal
from contextlib import suppress

from tagcast.cli.common import run_until_stopped
from tagcast.live.service.jobs import Jobs
from tests.support.opcua import in_loop


class Poller:
    """Waits under a timeout, as a closed loop does between its steps. Unless it is stopped, it does so twice."""

    def __init__(self):
        self.rounds, self.is_tidy = 0, False

    async def run(self):
        try:
            while self.rounds < 2:
                self.rounds += 1
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.5) as self.timeout:
                        await asyncio.Future()
        finally:
            await asyncio.sleep(0.05)
            self.is_tidy = True

    def run_out(self):
        self.timeout.reschedule(0)


@in_loop
async def test_a_job_stops_just_as_a_timeout_of_its_own_runs_out():
    jobs, poller = Jobs(), Poller()
    jobs.start("poller", poller.run)
    await asyncio.sleep(0)
    poller.run_out()
    await asyncio.sleep(0)
    await jobs.stop()
    assert (poller.rounds, poller.is_tidy) == (1, True)


@in_loop
async def test_a_job_that_is_stopped_twice_still_tidies_up():
    jobs, poller = Jobs(), Poller()
    jobs.start("poller", poller.run)
    first = asyncio.create_task(jobs.stop())
    await asyncio.sleep(0.01)
    await jobs.stop()
    await first
    assert (poller.rounds, poller.is_tidy) == (1, True)


def test_a_signal_stops_a_command_just_as_a_timeout_runs_out():
    poller = Poller()

    def both():
        poller.run_out()
        signal.raise_signal(signal.SIGTERM)

    async def command():
        asyncio.get_running_loop().call_soon(both)
        await poller.run()

    run_until_stopped(command())
    assert (poller.rounds, poller.is_tidy) == (1, True)
