"""Listens, inside the service's loop."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from tagcast.config.page import PageConfig, split_address
from tagcast.errors import UserError
from tagcast.live.service.service import Service
from tagcast.live.service.share import Share
from tagcast.page.client import EngineClient
from tagcast.page.guard import AccessGuard
from tagcast.page.routes import make_app
from tagcast.page.standby import make_standby_app

log = logging.getLogger("tagcast")

DEFAULT_PORT = 8080


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals belong to the service."""
        yield


async def serve_page(service: Service) -> None:
    """Runs beside the service, until cancelled."""
    if service.plant.page.enabled:
        client = EngineClient(service)
        async with _served(make_app(client), service.plant.page):
            await client.watch()


class LastingPage:
    """The page of a process whose services come and go. While there is none, it says what the process waits for."""

    def __init__(self, share: Share) -> None:
        self._config = share.plant.page
        self._app = self._standby_app = make_standby_app(share)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def served(self) -> AbstractAsyncContextManager[None]:
        return _served(self, self._config) if self._config.enabled else nullcontext()

    async def show(self, service: Service) -> None:
        """Runs beside a service, until cancelled."""
        client = EngineClient(service)
        self._app = make_app(client)
        try:
            await client.watch()
        finally:
            self._app = self._standby_app


@asynccontextmanager
async def _served(app: ASGIApp, page: PageConfig) -> AsyncIterator[None]:
    config = uvicorn.Config(
        AccessGuard(app, page),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=page.certificate,
        ssl_keyfile=page.key,
        ssl_keyfile_password="-",  # never ask at the terminal
    )
    try:
        config.load()
    except OSError:
        raise UserError(
            f"page: cannot use {page.certificate} and {page.key}; expected a certificate and its plain key, in PEM"
        ) from None
    with _listen(page) as listener:
        log.info("The page is at %s", _url(page, listener))
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await asyncio.wait([serving])


def _listen(page: PageConfig) -> socket.socket:
    if page.listen is None:
        try:
            return socket.create_server(("127.0.0.1", DEFAULT_PORT))
        except OSError:
            log.warning("Port %d is taken, so the page takes a free one. `listen` in [page] fixes one.", DEFAULT_PORT)
            return socket.create_server(("127.0.0.1", 0))
    host, port = split_address(page.listen)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = "the port is taken; choose another" if error.errno == errno.EADDRINUSE else error.strerror
        raise UserError(f"page.listen: cannot listen on {page.listen}: {why}") from None


def _url(page: PageConfig, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"{'https' if page.certificate else 'http'}://{host}:{port}/"
