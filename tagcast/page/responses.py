"""What the page answers with, whether or not a service runs: its own files, JSON and errors."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from tagcast.page.guard import Access
from tagcast.report.document.assets import STATIC, plotly_script
from tagcast.store import StoreError
from tagcast.wording.refusals import ActionRefused

# Stated, because Windows takes a file's type from its registry, where scripts are often plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


def static_routes() -> list[Route]:
    own = (Path(__file__).parent / "static").iterdir()
    shared = (STATIC / name for name in ("base.css", "charts.js", "timeline.js"))
    files = {path.name: path for path in (*own, *shared, plotly_script())}

    async def file(request: Request) -> Response:
        path = files.get(request.path_params.get("name", "index.html"))
        if path is None:
            raise HTTPException(404)
        keep = {"cache-control": "max-age=3600"} if path.name == "plotly.min.js" else None
        return FileResponse(path, headers=keep, media_type=_TYPES.get(path.suffix))

    return [Route("/", file), Route("/static/{name}", file)]


def access_of(request: Request) -> dict[str, Any]:
    access: Access = request.auth
    return {"may_act": access.refusal is None, "user": access.user}


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_json({"error": error.detail}, error.status_code)
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        what = problem["msg"].removeprefix("Value error, ")
        return as_json({"error": ": ".join([*map(str, problem["loc"]), what])}, 400)
    if isinstance(error, ActionRefused):
        return as_json({"error": str(error), "reason": error.reason.message()}, 400)
    return as_json({"error": str(error)}, 500 if isinstance(error, StoreError) else 400)


def as_json(content: Any, status: int = 200) -> Response:
    """In ASCII, which can hold even the broken text that a peer may have sent."""
    return Response(json.dumps(content, allow_nan=False, separators=(",", ":")), status, media_type="application/json")
