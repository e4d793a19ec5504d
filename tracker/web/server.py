"""Runs a live tracker together with its HTTP server, until a signal stops it."""

import asyncio
import logging
import signal
import socket
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from tracker.live.session import wall_ms
from tracker.live.shell import STUCK_AFTER_MS, Shell, UnavailableError
from tracker.model.errors import UserError
from tracker.model.limits import MAX_REQUEST_BYTES
from tracker.model.times import format_duration
from tracker.store.shard import StoreError
from tracker.web import metrics
from tracker.web.api import Api
from tracker.web.fleet import Fleet, json_response
from tracker.web.guard import add_headers, guard, is_loopback
from tracker.web.pages import Pages
from tracker.web.reports import Reports

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listen:
    host: str
    port: int
    token: str | None = field(default=None, repr=False)

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    @property
    def reachable_url(self) -> str:
        """For other hosts, which a wildcard address tells nothing."""
        return f"http://{socket.getfqdn()}:{self.port}" if self.host in ("0.0.0.0", "::") else self.url


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        text = f"the request has {request.content_length} bytes; the limit is {MAX_REQUEST_BYTES}"
        raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, request.content_length or 0, text=text)
    try:
        return await handler(request)
    except (UnavailableError, StoreError) as error:
        raise web.HTTPServiceUnavailable(text=str(error), headers={"Retry-After": "1"}) from None
    except UserError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def application(shell: Shell, listen: Listen) -> web.Application:
    exporter = metrics.Metrics(shell)

    async def scrape(request: web.Request) -> web.StreamResponse:
        pieces = await exporter.render()
        response = web.StreamResponse(headers={"Content-Type": metrics.CONTENT_TYPE})
        response.content_length = sum(map(len, pieces))
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
        return response

    async def health(_: web.Request) -> web.Response:
        silent_for = wall_ms() - shell.alive_ms
        if silent_for > STUCK_AFTER_MS:
            return json_response(
                {"healthy": False, "reason": f"stuck for {format_duration(silent_for)}"}, 503
            )
        return json_response({"healthy": True})

    async def ready(_: web.Request) -> web.Response:
        readiness = shell.readiness()
        return json_response(asdict(readiness), 200 if readiness.ready else 503)

    app = web.Application(
        middlewares=[guard(listen.host, listen.token), _explain_errors], client_max_size=MAX_REQUEST_BYTES
    )
    app.on_response_prepare.append(add_headers)
    fleet = Fleet(shell, listen.token)
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health), web.get("/readyz", ready)])
    app.add_routes(Api(fleet).routes())
    app.add_routes(Reports(fleet).routes())
    app.add_routes(Pages(fleet).routes())
    return app


async def serve(shell: Shell, listen: Listen, *beside: Callable[[], Awaitable[None]]) -> None:
    """`beside` run for as long as the tracker does, and it stops when one of them ends."""
    runner = web.AppRunner(application(shell, listen), access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.TCPSite(runner, listen.host, listen.port).start()
    except OSError as error:
        raise UserError(
            f"cannot listen on {listen.host}:{listen.port} (see --listen): {error.strerror}"
        ) from None
    log.info("listening on %s", listen.url)
    if not (listen.token or is_loopback(listen.host)):
        log.warning(
            "serving only /metrics and the health checks: the rest needs FRESHNESS_TOKEN beyond loopback"
        )
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, shell.stop)
    helpers = [asyncio.ensure_future(start()) for start in (shell.contracts.watch, *beside)]
    for helper in helpers:
        helper.add_done_callback(lambda _: shell.stop())
    try:
        await shell.run()
        for helper in helpers:
            if helper.done():
                helper.result()
    finally:
        for helper in helpers:
            helper.cancel()
        await runner.cleanup()
