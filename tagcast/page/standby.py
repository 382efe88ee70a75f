"""The page of a process that runs no sensor: it stands by, or cannot reach its database."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tagcast.adapters.base import wall_time
from tagcast.live.service.share import Share
from tagcast.page.metrics import METRICS_TYPE, standby_exposition
from tagcast.page.responses import access_of, as_json, error_response, static_routes
from tagcast.times import format_time


def make_standby_app(share: Share) -> Starlette:
    async def healthz(request: Request) -> Response:
        return as_json({"status": "standby"})

    async def metrics(request: Request) -> Response:
        return Response(standby_exposition(share), media_type=METRICS_TYPE)

    async def overview(request: Request) -> Response:
        now = format_time(wall_time()) if share.plant.clock == "wall" else None
        view: dict[str, object] = {
            "now": now,
            "clock": share.plant.clock,
            "sensors": [],
            "connections": [],
            "counts": {},
        }
        return as_json(view | {"standby": share.status.message()} | access_of(request))

    async def elsewhere(request: Request) -> Response:
        hosts = ", ".join(sorted({*filter(None, share.status.waiting.values())}))
        why = share.status.trouble or (f"it stands by for {hosts}" if hosts else "it is starting")
        # The page goes to the overview when a sensor is not found.
        raise HTTPException(404 if request.url.path == "/api/sensor" else 503, f"this tagcast runs no sensor: {why}")

    routes = [
        *static_routes(),
        Route("/healthz", healthz),
        Route("/metrics", metrics),
        Route("/api/overview", overview),
        Route("/api/{rest:path}", elsewhere, methods=["GET", "POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: error_response})
