"""The service's tasks, which are started again when they fail."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from tagcast.errors import UserError
from tagcast.tasks import cancel_once

log = logging.getLogger("tagcast")

Job = Callable[[], Awaitable[None]]
_RESTART_AFTER = 5  # seconds


class Jobs:
    """Runs jobs by name. A `UserError` in a vital one ends up in `failure`, and in another only in the log."""

    def __init__(self) -> None:
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, job: Job, vital: bool = True) -> None:
        self._tasks[name] = asyncio.create_task(self._keep_running(name, job, vital), name=name)

    async def stop(self, names: Iterable[str] | None = None) -> None:
        """Cancels these, or all, and waits until they have tidied up."""
        tasks = [self._tasks[name] for name in (self._tasks if names is None else names) if name in self._tasks]
        for task in tasks:
            cancel_once(task)
        if tasks:
            await asyncio.wait(tasks)
        self._tasks = {name: task for name, task in self._tasks.items() if not task.done()}

    async def _keep_running(self, name: str, job: Job, vital: bool) -> None:
        while True:
            try:
                return await job()
            except UserError as error:
                if not vital:
                    log.error("%s has stopped: %s", name, error)
                elif not self.failure.done():
                    self.failure.set_exception(error)
                return None
            except Exception as error:
                task = asyncio.current_task()
                if task and task.cancelling():
                    return log.debug("%s failed as it stopped", name, exc_info=True)
                log.error("%s failed (%s: %s); starting it again", name, type(error).__name__, error)
                log.debug("%s: details", name, exc_info=True)
                await asyncio.sleep(_RESTART_AFTER)
