"""The event loop of the commands that listen for clients."""

import asyncio
import logging
import socket
import sys
from typing import Any

log = logging.getLogger("tagcast")

_ACCEPT_AGAIN_AFTER = 0.01  # seconds, so that a lasting fault cannot take all the processor's time

if sys.platform == "win32":

    class _Proactor(asyncio.IocpProactor):
        """Goes on listening after a client has aborted its connection. asyncio's own closes the listening socket.

        The selector loop has no such fault, but on Windows it fails at 512 sockets.
        """

        def accept(self, listener: socket.socket) -> asyncio.Future[Any]:
            return self._loop.create_task(self._accept_next(listener))  # type: ignore[attr-defined, no-any-return]

        async def _accept_next(self, listener: socket.socket) -> Any:
            while True:
                try:
                    return await super().accept(listener)
                except OSError:
                    if listener.fileno() == -1:
                        raise
                await asyncio.sleep(_ACCEPT_AGAIN_AFTER)

    def new_event_loop() -> asyncio.AbstractEventLoop:
        loop = asyncio.ProactorEventLoop(_Proactor())
        loop.set_exception_handler(_log_failure)
        return loop

    def _log_failure(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """asyncio would log a traceback for each aborted connection, which is no fault of ours."""
        if getattr(context.get("exception"), "winerror", None):
            log.debug("%s", context["message"], exc_info=context["exception"])
        else:
            loop.default_exception_handler(context)

else:
    new_event_loop = asyncio.new_event_loop
