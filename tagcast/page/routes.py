"""The addresses of the page and its API."""

import asyncio
from typing import get_args

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from tagcast.errors import UserError
from tagcast.page.client import EngineClient
from tagcast.page.guard import Access
from tagcast.page.history import Export, StoredHistory
from tagcast.page.insight import gains, movement
from tagcast.page.metrics import METRICS_TYPE, exposition
from tagcast.page.queries import ActionRequest, ExportQuery, SensorQuery, TrendQuery, WhatIfRequest, WhyQuery
from tagcast.page.responses import access_of, as_json, error_response, static_routes
from tagcast.report import render_report
from tagcast.report.stored import Learned, stored_report
from tagcast.report.trends.plant_time import PlantTime
from tagcast.times import DAY, SECOND

MAX_BODY = 8192  # bytes
_BODY_TIME = 10  # seconds
_EVER = 2**62


class _Api:
    def __init__(self, client: EngineClient) -> None:
        self._client = client
        self._heavy = asyncio.Semaphore(2)  # trends and gains compete with the engine
        self._reports = asyncio.Semaphore(1)

    async def healthz(self, request: Request) -> Response:
        stuck = self._client.is_stuck
        return as_json({"status": "stuck" if stuck else "ok"}, 503 if stuck else 200)

    async def metrics(self, request: Request) -> Response:
        try:
            overview = None if self._client.is_stuck else await self._client.overview()
        except HTTPException:
            overview = None
        text = await run_in_threadpool(exposition, self._client, overview)
        return Response(text, media_type=METRICS_TYPE)

    async def overview(self, request: Request) -> Response:
        return as_json(await self._client.overview() | access_of(request))

    async def sensor(self, request: Request) -> Response:
        query = SensorQuery.model_validate(dict(request.query_params))
        view = await self._client.sensor(query.sensor)
        history = self._history(query)
        heats = view["heats"] and await history.with_forecasts(view["heats"])
        return as_json(view | {"heats": heats, "audit": await history.audit()} | access_of(request))

    async def why(self, request: Request) -> Response:
        query = WhyQuery.model_validate(dict(request.query_params))
        span = round(query.span * SECOND)
        moved = await self._client.ask(query.sensor, lambda each: movement(each.sensor, each.forecasts.get(0), span))
        return as_json({"movement": moved})

    async def gains(self, request: Request) -> Response:
        query = SensorQuery.model_validate(dict(request.query_params))
        lab, tags = self._client.config(query.sensor).lab, self._client.service.plant.tags
        async with self._heavy:
            grades = await self._client.gains(query.sensor)
            return as_json(await run_in_threadpool(gains, grades, lab, tags))

    async def what_if(self, request: Request) -> Response:
        query = WhatIfRequest.model_validate_json(await _body(request))
        return as_json(await self._client.what_if(query.sensor, query.values(self._client.config(query.sensor).grade)))

    async def trend(self, request: Request) -> Response:
        query = TrendQuery.model_validate(dict(request.query_params))
        horizon, horizons = round(query.horizon * SECOND), self._client.config(query.sensor).all_horizons
        if horizon not in horizons:
            raise UserError(f"horizon: expected one of {', '.join(f'{each / SECOND:.13g}' for each in horizons)}")
        end = (self._client.service.engine.now or 0) if query.end is None else query.end
        async with self._heavy:
            return as_json(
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
            grades = await self._client.gains(query.sensor)
            learned = Learned(grades, await self._client.ask(query.sensor, lambda each: each.sensor.view(0).moves))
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
        result = await self._client.act(query.sensor, action)
        return as_json({"done": action.kind, "value": action.value} | ({"result": result} if result else {}))

    def _history(self, query: SensorQuery) -> StoredHistory:
        return StoredHistory(self._client.service.history, query.sensor, self._client.config(query.sensor))


def make_app(client: EngineClient) -> Starlette:
    api = _Api(client)
    routes = [
        *static_routes(),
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
        routes=routes, exception_handlers=dict.fromkeys((HTTPException, UserError, ValidationError), error_response)
    )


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
