"""The addresses of the page and its API."""

import asyncio
import json
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from tagcast.adapters.store import StoreError
from tagcast.errors import UserError
from tagcast.page.asks import ActionAsk, Ask, Period, TrendAsk
from tagcast.page.desk import Desk
from tagcast.page.metrics import exposition
from tagcast.page.records import Export, Records
from tagcast.report.assets import STATIC, plotly_script
from tagcast.times import DAY, SECOND

MAX_BODY = 8192  # bytes
_BODY_TIME = 10  # seconds
_EVER = 2**62
# Stated, because Windows takes a file's type from its registry, where scripts are often plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


class _Api:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        own = (Path(__file__).parent / "static").iterdir()
        self._files = {path.name: path for path in (*own, STATIC / "base.css", STATIC / "charts.js", plotly_script())}
        self._trends = asyncio.Semaphore(2)  # reading history competes with the engine

    async def file(self, request: Request) -> Response:
        if (path := self._files.get(request.path_params.get("name", "index.html"))) is None:
            raise HTTPException(404)
        keep = {"cache-control": "max-age=3600"} if path.name == "plotly.min.js" else None
        return FileResponse(path, headers=keep, media_type=_TYPES.get(path.suffix))

    async def healthz(self, request: Request) -> Response:
        stuck = self._desk.is_stuck
        return _json({"status": "stuck" if stuck else "ok"}, 503 if stuck else 200)

    async def metrics(self, request: Request) -> Response:
        try:
            overview = None if self._desk.is_stuck else await self._desk.overview()
        except HTTPException:
            overview = None
        text = await run_in_threadpool(exposition, self._desk, overview)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def overview(self, request: Request) -> Response:
        return _json(await self._desk.overview())

    async def sensor(self, request: Request) -> Response:
        ask = Ask.model_validate(dict(request.query_params))
        view = await self._desk.sensor(ask.sensor)
        return _json(view | {"audit": await self._records(ask).audit()})

    async def trend(self, request: Request) -> Response:
        ask = TrendAsk.model_validate(dict(request.query_params))
        horizon, horizons = round(ask.horizon * SECOND), self._desk.config(ask.sensor).all_horizons
        if horizon not in horizons:
            raise UserError(f"horizon: expected one of {', '.join(f'{each / SECOND:.13g}' for each in horizons)}")
        end = (self._desk.service.engine.now or 0) if ask.end is None else ask.end
        async with self._trends:
            return _json(await self._records(ask).trend(horizon, end - DAY if ask.start is None else ask.start, end))

    async def export(self, request: Request) -> Response:
        if (what := request.path_params["what"]) not in get_args(Export):
            raise HTTPException(404, f"expected one of {', '.join(f'{each}.csv' for each in get_args(Export))}")
        ask = Period.model_validate(dict(request.query_params))
        start, end = -_EVER if ask.start is None else ask.start, _EVER if ask.end is None else ask.end
        saved_as = {"content-disposition": f'attachment; filename="{what}.csv"'}
        return StreamingResponse(self._records(ask).csv(what, start, end), headers=saved_as, media_type="text/csv")

    async def act(self, request: Request) -> Response:
        ask = ActionAsk.model_validate_json(await _body(request))
        action = ask.action(by_heat=bool(self._desk.config(ask.sensor).heat))
        await self._desk.act(ask.sensor, action)
        return _json({"done": action.kind, "value": action.value})

    def _records(self, ask: Ask) -> Records:
        return Records(self._desk.service.history, ask.sensor, self._desk.config(ask.sensor))


def make_app(desk: Desk) -> Starlette:
    api = _Api(desk)
    routes = [
        Route("/", api.file),
        Route("/static/{name}", api.file),
        Route("/healthz", api.healthz),
        Route("/metrics", api.metrics),
        Route("/api/overview", api.overview),
        Route("/api/sensor", api.sensor),
        Route("/api/trend", api.trend),
        Route("/api/history/{what}.csv", api.export),
        Route("/api/actions", api.act, methods=["POST"]),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((HTTPException, UserError, ValidationError), _error)
    )


async def _body(request: Request) -> bytes:
    # No form can send this type, so it also stops a foreign page in a browser that sends no Origin.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "expected Content-Type: application/json")
    body = b""
    try:
        async with asyncio.timeout(_BODY_TIME):
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BODY:
                    raise HTTPException(413, f"the request is over the limit of {MAX_BODY} bytes")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the request did not arrive in full") from None
    return body


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        what = problem["msg"].removeprefix("Value error, ")
        return _json({"error": ": ".join([*map(str, problem["loc"]), what])}, 400)
    return _json({"error": str(error)}, 500 if isinstance(error, StoreError) else 400)


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, which can hold even the broken text that a peer may have sent."""
    return Response(json.dumps(content, allow_nan=False, separators=(",", ":")), status, media_type="application/json")
