"""Who may ask: the checks on Host, Origin and token, and the headers that confine the page."""

import socket
from hmac import compare_digest
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagcast.config.page import PageConfig, is_loopback, split_address
from tagcast.errors import UserError

SHORTEST_TOKEN = 16
_HEADERS = {
    # Plotly sets styles inline. Scripts come from this server alone.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class AccessGuard:
    """Wraps the app, and refuses foreign host names, foreign pages and requests without the token."""

    def __init__(self, app: ASGIApp, page: PageConfig) -> None:
        self._app, self._local = app, page.is_local
        self._token = page.token.reveal().strip() if page.token else None
        if self._token is not None and not (
            len(self._token) >= SHORTEST_TOKEN and self._token.isascii() and self._token.isprintable()
        ):
            raise UserError(f"page.token: expected {SHORTEST_TOKEN} or more ASCII letters, digits or signs")
        self._names = set(page.hosts)
        if not self._local:
            self._names |= {socket.gethostname().lower(), split_address(page.listen or "")[0]}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, confined)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "").lower()
        if not self._is_ours(split_address(host)[0]):
            return JSONResponse({"error": "the page does not go by this name; add it to `hosts` in [page]"}, 421)
        origin = headers.get("origin")
        foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
        foreign |= headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        # Another site may link to the page itself, which holds no data.
        if foreign and path != "/":
            return JSONResponse({"error": "requests from other web pages are refused"}, 403)
        if self._token and path not in ("/", "/healthz") and not path.startswith("/static/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), self._token.encode()):
                return JSONResponse({"error": "the token is missing or wrong"}, 401, {"www-authenticate": "Bearer"})
        return None

    def _is_ours(self, host: str) -> bool:
        """A foreign site can point its own name at this machine, but cannot pass for a bare address."""
        if is_loopback(host) or host in self._names:
            return True
        try:
            ip_address(host)
        except ValueError:
            return False
        return not self._local
