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

from tagcast.errors import UserError
from tagcast.page.client import EngineClient
from tagcast.page.guard import Access
from tagcast.page.history import Export, StoredHistory
from tagcast.page.insight import gains, movement
from tagcast.page.metrics import exposition
from tagcast.page.queries import ActionRequest, ExportQuery, SensorQuery, TrendQuery, WhatIfRequest, WhyQuery
from tagcast.report import render_report
from tagcast.report.assets import STATIC, plotly_script
from tagcast.report.plant_time import PlantTime
from tagcast.report.stored import Learned, stored_report
from tagcast.store import StoreError
from tagcast.times import DAY, SECOND
from tagcast.wording.refusals import ActionRefused

MAX_BODY = 8192  # bytes
_BODY_TIME = 10  # seconds
_EVER = 2**62
# Stated, because Windows takes a file's type from its registry, where scripts are often plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


class _Api:
    def __init__(self, client: EngineClient) -> None:
        self._client = client
        own = (Path(__file__).parent / "static").iterdir()
        shared = (STATIC / name for name in ("base.css", "charts.js", "timeline.js"))
        self._files = {path.name: path for path in (*own, *shared, plotly_script())}
        self._heavy = asyncio.Semaphore(2)  # trends and gains compete with the engine
        self._reports = asyncio.Semaphore(1)

    async def file(self, request: Request) -> Response:
        path = self._files.get(request.path_params.get("name", "index.html"))
        if path is None:
            raise HTTPException(404)
        keep = {"cache-control": "max-age=3600"} if path.name == "plotly.min.js" else None
        return FileResponse(path, headers=keep, media_type=_TYPES.get(path.suffix))

    async def healthz(self, request: Request) -> Response:
        stuck = self._client.is_stuck
        return _json({"status": "stuck" if stuck else "ok"}, 503 if stuck else 200)

    async def metrics(self, request: Request) -> Response:
        try:
            overview = None if self._client.is_stuck else await self._client.overview()
        except HTTPException:
            overview = None
        text = await run_in_threadpool(exposition, self._client, overview)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def overview(self, request: Request) -> Response:
        return _json(await self._client.overview() | _access(request))

    async def sensor(self, request: Request) -> Response:
        query = SensorQuery.model_validate(dict(request.query_params))
        view = await self._client.sensor(query.sensor)
        history = self._history(query)
        heats = view["heats"] and await history.with_forecasts(view["heats"])
        return _json(view | {"heats": heats, "audit": await history.audit()} | _access(request))

    async def why(self, request: Request) -> Response:
        query = WhyQuery.model_validate(dict(request.query_params))
        span = round(query.span * SECOND)
        moved = await self._client.ask(query.sensor, lambda each: movement(each.sensor, each.forecasts.get(0), span))
        return _json({"movement": moved})

    async def gains(self, request: Request) -> Response:
        query = SensorQuery.model_validate(dict(request.query_params))
        lab, tags = self._client.config(query.sensor).lab, self._client.service.plant.tags
        async with self._heavy:
            grades = await self._client.ask(query.sensor, lambda each: each.sensor.gains(curves=True))
            return _json(await run_in_threadpool(gains, grades, lab, tags))

    async def what_if(self, request: Request) -> Response:
        query = WhatIfRequest.model_validate_json(await _body(request))
        return _json(await self._client.what_if(query.sensor, query.values(self._client.config(query.sensor).grade)))

    async def trend(self, request: Request) -> Response:
        query = TrendQuery.model_validate(dict(request.query_params))
        horizon, horizons = round(query.horizon * SECOND), self._client.config(query.sensor).all_horizons
        if horizon not in horizons:
            raise UserError(f"horizon: expected one of {', '.join(f'{each / SECOND:.13g}' for each in horizons)}")
        end = (self._client.service.engine.now or 0) if query.end is None else query.end
        async with self._heavy:
            return _json(
                await self._history(query).trend(horizon, end - DAY if query.start is None else query.start, end)
            )

    async def export(self, request: Request) -> Response:
        what = request.path_params["what"]
        if what not in get_args(Export):
            raise HTTPException(404, f"expected one of {', '.join(f'{each}.csv' for each in get_args(Export))}")
        query = ExportQuery.model_validate(dict(request.query_params))
        clock = None if query.timezone is None else await run_in_threadpool(PlantTime, query.timezone)
        start, end = -_EVER if query.start is None else query.start, _EVER if query.end is None else query.end
        saved_as = {"content-disposition": f'attachment; filename="{what}.csv"'}
        rows = self._history(query).csv(what, start, end, clock)
        return StreamingResponse(rows, headers=saved_as, media_type="text/csv")

    async def report(self, request: Request) -> Response:
        query = ExportQuery.model_validate(dict(request.query_params))
        service, period = self._client.service, (query.start, query.end)
        async with self._reports:
            learned = await self._client.ask(query.sensor, lambda each: Learned.of(each.sensor))
            plant = service.plant.only([query.sensor])
            content = await run_in_threadpool(
                stored_report, service.history, plant, period, query.timezone, lambda _: learned
            )
            document = await run_in_threadpool(render_report, content)
        # The report states which scripts it may run. It gets no share in this page's origin, where the token is kept.
        confined = {"content-security-policy": "sandbox allow-scripts allow-modals; frame-ancestors 'none'"}
        return Response(document, headers=confined, media_type="text/html")

    async def act(self, request: Request) -> Response:
        access: Access = request.auth
        if access.refusal:
            raise HTTPException(403, access.refusal)
        query = ActionRequest.model_validate_json(await _body(request))
        action = query.action(by_heat=bool(self._client.config(query.sensor).heat), signed_on=access.user)
        await self._client.act(query.sensor, action)
        return _json({"done": action.kind, "value": action.value})

    def _history(self, query: SensorQuery) -> StoredHistory:
        return StoredHistory(self._client.service.history, query.sensor, self._client.config(query.sensor))


def make_app(client: EngineClient) -> Starlette:
    api = _Api(client)
    routes = [
        Route("/", api.file),
        Route("/static/{name}", api.file),
        Route("/healthz", api.healthz),
        Route("/metrics", api.metrics),
        Route("/api/overview", api.overview),
        Route("/api/sensor", api.sensor),
        Route("/api/why", api.why),
        Route("/api/gains", api.gains),
        Route("/api/what-if", api.what_if, methods=["POST"]),
        Route("/api/trend", api.trend),
        Route("/api/history/{what}.csv", api.export),
        Route("/api/report", api.report),
        Route("/api/actions", api.act, methods=["POST"]),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((HTTPException, UserError, ValidationError), _error)
    )


def _access(request: Request) -> dict[str, Any]:
    access: Access = request.auth
    return {"may_act": access.refusal is None, "user": access.user}


async def _body(request: Request) -> bytes:
    # No form can send this type, so it also stops a foreign page in a browser that sends no Origin.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "expected Content-Type: application/json")
    body = b""
    try:
        async with asyncio.timeout(_BODY_TIME):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY:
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
    if isinstance(error, ActionRefused):
        return _json({"error": str(error), "reason": error.reason.message()}, 400)
    return _json({"error": str(error)}, 500 if isinstance(error, StoreError) else 400)


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, which can hold even the broken text that a peer may have sent."""
    return Response(json.dumps(content, allow_nan=False, separators=(",", ":")), status, media_type="application/json")
