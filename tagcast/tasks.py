"""Stops a task so that it can tidy up."""

import asyncio
from typing import Any
from weakref import WeakSet

# `Task.cancelling` will not do: a timeout that has just run out shows there too, and then takes its cancellation back.
_cancelled: WeakSet[asyncio.Task[Any]] = WeakSet()


def cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut short what the task does on its way out, such as marking the outputs."""
    if task not in _cancelled:
        _cancelled.add(task)
        task.cancel()
