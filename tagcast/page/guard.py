"""Who may ask: the checks on Host, Origin and token, and the headers that confine the page."""

import socket
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagcast.config.base import Secret
from tagcast.config.page import PageConfig, is_loopback, split_address
from tagcast.errors import UserError

SHORTEST_TOKEN = 16
LONGEST_NAME = 100
_HEADERS = {
    # Plotly sets styles inline. Scripts come from this server alone.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Access(NamedTuple):
    """What a request may do. The app finds it in `request.auth`."""

    user: str | None = None  # from the plant's sign-on; None if the name is typed
    refusal: str | None = None  # why it may only look


class AccessGuard:
    """Wraps the app, and refuses foreign host names, foreign pages and requests without the token."""

    def __init__(self, app: ASGIApp, page: PageConfig) -> None:
        self._app, self._local = app, page.is_local
        self._token = _reveal("token", page.token)
        self._view_token = _reveal("view_token", page.view_token)
        if self._view_token and self._view_token == self._token:
            raise UserError("page.view_token: it is the same as `token`, so viewers could change things")
        self._user_header = page.user_header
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
        if path in ("/", "/healthz") or path.startswith("/static/"):
            return None
        scope["auth"] = self._access(headers)
        if scope["auth"] is None:
            return JSONResponse({"error": "the token is missing or wrong"}, 401, {"www-authenticate": "Bearer"})
        return None

    def _access(self, headers: Headers) -> Access | None:
        """None without a right token."""
        if self._token and not _carries(headers, self._token):
            is_viewer = self._view_token and _carries(headers, self._view_token)
            return Access(refusal="this token may look, and may change nothing") if is_viewer else None
        if not self._user_header:
            return Access()
        # With two, one may be the client's own, which the proxy failed to take out.
        names = headers.getlist(self._user_header)
        user = names[0].encode("latin-1").decode(errors="replace").strip() if len(names) == 1 else ""
        if not 0 < len(user) <= LONGEST_NAME:
            return Access(refusal=f"changes need the plant's sign-on: expected one name in {self._user_header}")
        return Access(user=user)

    def _is_ours(self, host: str) -> bool:
        """A foreign site can point its own name at this machine, but cannot pass for a bare address."""
        if is_loopback(host) or host in self._names:
            return True
        try:
            ip_address(host)
        except ValueError:
            return False
        return not self._local


def _reveal(key: str, secret: Secret | None) -> str | None:
    if secret is None:
        return None
    token = secret.reveal().strip()
    if len(token) < SHORTEST_TOKEN or not token.isascii() or not token.isprintable():
        raise UserError(f"page.{key}: expected {SHORTEST_TOKEN} or more ASCII letters, digits or signs")
    return token


def _carries(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and compare_digest(given.strip().encode(), token.encode())
