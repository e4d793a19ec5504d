"""Who may ask what. It keeps out both the network and the web pages that are open in the user's browser."""

import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler, Middleware

OPEN_PATHS = ("/metrics", "/healthz", "/readyz")

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:;"
    " frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _presented_token(request: web.Request) -> str:
    header = request.headers.get("Authorization", "")
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "basic":
        # What a browser sends after its own prompt, with any user name.
        with suppress(ValueError):
            return str(BasicAuth.decode(header, "utf-8").password)
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _part(url: str, name: str) -> str | None:
    try:
        found: str | None = getattr(urlsplit(url), name)
    except ValueError:
        return None
    return found


def guard(listen_host: str, token: str | None) -> Middleware:
    on_loopback = is_loopback(listen_host)

    def check(request: web.Request) -> None:
        origin, host = request.headers.get("Origin"), request.headers.get("Host", "localhost")
        site = request.headers.get("Sec-Fetch-Site")
        is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        # The browser's own word counts first, since a proxy may have rewritten the Host header.
        if site not in (None, "same-origin", "none") and not is_link:
            raise web.HTTPForbidden(text="requests from other web pages are refused")
        if site is None and origin is not None and _part(origin, "netloc") != host:
            raise web.HTTPForbidden(text="requests from other web pages are refused")
        presented = _presented_token(request).encode(errors="replace")
        if token and hmac.compare_digest(presented, token.encode()):
            return
        if token and request.path not in OPEN_PATHS:
            challenge = {"WWW-Authenticate": 'Basic realm="freshness", charset="UTF-8"'}
            raise web.HTTPUnauthorized(text="this needs the tracker's token", headers=challenge)
        # A page's own domain can be pointed at 127.0.0.1, and then only the Host header gives it away.
        if on_loopback and not is_loopback(_part(f"//{host}", "hostname")):
            raise web.HTTPForbidden(text="use 127.0.0.1 or localhost as the host name, or present the token")
        if not on_loopback and request.path not in OPEN_PATHS:
            raise web.HTTPForbidden(
                text="beyond loopback the API and pages need a token: set FRESHNESS_TOKEN"
            )

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        check(request)
        return await handler(request)

    return middleware


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
